"""A bill as it was stored, and as it stands once a statement has replaced its days."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from earmark._results.bills import BillState, Unmatched
from earmark._rules.base import Lookup, Tx
from earmark._rules.bills.matching import Matcher, Totals
from earmark._rules.bills.rows import STATES, BilledHoldRow, BillRow, Part
from earmark._rules.bills.statements import Span, Statement, covers
from earmark._rules.budgets.rows import EnvelopeRow
from earmark._rules.budgets.usage_rows import UsageRow
from earmark._values.amounts import units_of
from earmark._values.names import root_of
from earmark._values.periods import parse_span
from earmark._values.times import Micros, show_time
from earmark.errors import Invalid


class _UsageOfBill(Lookup[UsageRow], frozen=True):
    sql_name = "usage_of_bill"
    returns = UsageRow

    source: str
    period: str
    path: str


class Revision(Struct):
    before: BillRow | None
    after: BillRow
    """Without parts, if the bill is being removed."""
    stored_usage: list[UsageRow]
    to_holds: Totals
    to_envelopes: Totals
    changed: bool = False


def stored_revision(tx: Tx, path: str, source: str, period: str) -> Revision:
    """One that changes nothing yet."""
    before = tx.get(BillRow, root_of(path), source, period)
    if before is None:
        return Revision(
            None, BillRow(root_of(path), source, period, path), [], Counter(), Counter()
        )
    if before.envelope != path:
        raise Invalid(
            f"The bill of {source} for {period} was imported under another envelope of this tree, "
            "which `earmark bills list` shows. Use that one, remove the bill there, or pass "
            "another --source if this is another account.",
            field="envelope",
        )
    usage = list(tx.stream(_UsageOfBill(source, period, path)))
    billed: list[BilledHoldRow] = tx.existing([(BilledHoldRow, id) for id in before.hold_ids])
    to_holds = {
        (row.hold, share.at): units_of(share.amount)
        for row in billed
        for share in row.shares
        if (share.source, share.period) == (source, period)
    }
    to_envelopes = {(row.envelope, row.at): row.amount for row in usage}
    return Revision(before, before, usage, Counter(to_holds), Counter(to_envelopes))


def revise(
    tx: Tx,
    home: EnvelopeRow,
    statement: Statement,
    matcher: Matcher,
    final: bool | None,
    unmatched: Unmatched | None,
) -> Revision:
    old = stored_revision(tx, home.path, statement.source, statement.period)
    tz = home.tz if statement.spans else "UTC"
    spans = statement.covered
    to_holds: Totals = Counter()
    to_envelopes: Totals = Counter()
    if statement.spans:
        _check_spans(statement, old.after, tz, tx.now)
        to_holds, to_envelopes = _outside(old.to_holds, spans), _outside(old.to_envelopes, spans)
    if unmatched is None:
        matcher.refuse_if_pruned(statement)
    matcher.add(statement, to_holds, to_envelopes)
    if not statement.spans:
        to_holds = _on_last_days(to_holds)

    is_same = (to_holds, to_envelopes) == (old.to_holds, old.to_envelopes)
    was_final = is_same and _is_within(spans, [p for p in old.after.parts if p.state == "final"])
    state: BillState = "open"
    if final or (final is None and was_final):
        state = "final"
    elif final is None and statement.invoiced:
        state = "invoiced"
    parts = _with_spans(old.after.parts if statement.spans else (), spans, state)
    hold_ids = tuple(sorted({id for id, _ in to_holds}))
    # Only the provider's tags show that all holds are marked. Any agent can write a label.
    is_tagged = any(charges.hold for charges in statement.charges) or (
        bool(statement.spans) and old.before is not None and old.before.unmatched == "add"
    )
    after = replace(
        old.after,
        state=min((part.state for part in parts), key=STATES.index),
        unmatched=unmatched or ("add" if hold_ids and is_tagged else "restate"),
        holds=len(hold_ids),
        total=to_holds.total() + to_envelopes.total(),
        tz=tz,
        parts=parts,
        hold_ids=hold_ids,
    )
    return Revision(
        old.before, after, old.stored_usage, to_holds, to_envelopes, after != old.before
    )


def _check_spans(statement: Statement, stored: BillRow, tz: str, now: Micros) -> None:
    spans, name = statement.spans, f"{statement.source} for {statement.period}"
    since, until = parse_span(statement.period, tz)
    days = {at for charges in statement.charges for at in charges.days}
    if not all(since <= span.since < span.until <= until for span in spans) or not all(
        covers(spans, at) for at in days
    ):
        raise Invalid(
            f"The spans of {name} must lie in that month, and its charges in them.", field="spans"
        )
    for part in stored.parts:
        overlaps = any(span.since < part.until and part.since < span.until for span in spans)
        if overlaps and not part.daily and not _is_within([part], spans):
            raise Invalid(
                f"An earlier report of {name} has one total from {show_time(part.since, now)} to "
                f"{show_time(part.until, now)}, and this one covers only some of those days. "
                "Download one that covers them all, or run `earmark bills remove` first.",
                field="spans",
            )


def _outside(totals: Totals, spans: Sequence[Span]) -> Totals:
    return Counter({key: amount for key, amount in totals.items() if not covers(spans, key[1])})


def _on_last_days(totals: Totals) -> Totals:
    last = dict(sorted(totals))
    sums: Totals = Counter()
    for (id, _), amount in totals.items():
        sums[id, last[id]] += amount
    return sums


def _is_within(inner: Sequence[Span | Part], outer: Sequence[Span | Part]) -> bool:
    left = [Part(each.since, each.until, True, "open") for each in inner]
    for each in outer:
        left = list(_without(left, each))
    return not left


def _without(parts: Sequence[Part], cut: Span | Part) -> Iterator[Part]:
    for part in parts:
        if part.since < cut.since:
            yield part._replace(until=min(part.until, cut.since))
        if cut.until < part.until:
            yield part._replace(since=max(part.since, cut.until))


def _with_spans(parts: Sequence[Part], spans: Sequence[Span], state: BillState) -> tuple[Part, ...]:
    """Neighbours are joined, so that days which come again leave the parts as they were."""
    for span in spans:
        parts = [*_without(parts, span), Part(*span, state)]
    joined: list[Part] = []
    for part in sorted(parts):
        last = joined[-1] if joined else None
        if last and last.daily and part == last._replace(since=last.until, until=part.until):
            joined[-1] = last._replace(until=part.until)
        else:
            joined.append(part)
    return tuple(joined)
