"""Nothing new is granted on figures that a source has stopped bringing up to date."""

from earmark._rules.base import Tx
from earmark._rules.budgets.places import Place
from earmark._rules.sources.rows import SourceRow
from earmark._values.times import maybe_datetime, show_time
from earmark.errors import Outdated


def stale_source(tx: Tx, place: Place) -> SourceRow | None:
    for envelope in place.envelopes:
        for name in envelope.sources:
            if envelope.enforce and (source := tx.need(SourceRow, name)).is_stale(tx.now):
                return source
    return None


def refuse_if_stale(tx: Tx, place: Place) -> None:
    if (source := stale_source(tx, place)) is None:
        return
    if source.fresh_at is None:
        cause = "has not been read to its end yet"
    elif source.fresh_at == source.unread_since:
        cause = f"has had a row without an amount since {show_time(source.fresh_at, tx.now)}"
    else:
        cause = f"is counted only up to {show_time(source.fresh_at, tx.now)}"
    raise Outdated(
        f"The room in {place.path} is not known now: the source {source.name} {cause}. "
        "Try again later, or ask an operator to look at `earmark sources list`.",
        name=source.envelope,
        source=source.name,
        observed_at=maybe_datetime(source.fresh_at),
    )
