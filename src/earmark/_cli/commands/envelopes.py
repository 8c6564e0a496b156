"""`earmark envelope set` and `earmark envelope top-up`"""

from typing import Annotated

from cyclopts import Parameter
from msgspec import UNSET

from earmark._cli.connecting import open_ledger, send
from earmark._cli.options import DEFAULTS, Amount, Common, Name, Words, setting
from earmark._cli.output import show
from earmark._results import Limit
from earmark._rules.budgets.envelopes import SetEnvelopes
from earmark._values.amounts import parse_amount, to_decimal
from earmark._values.names import quoted
from earmark._values.periods import parse_period
from earmark._wire.arguments import parse_settings
from earmark._words.wording import NONE, money, summary
from earmark.errors import Invalid

_Period = Annotated[str | None, Parameter(metavar="PERIOD")]


def set_envelope(
    path: str,
    /,
    *,
    cap: Amount = None,
    unit: Name = None,
    period: _Period = None,
    tz: Annotated[str | None, Parameter(metavar="ZONE")] = None,
    max_hold: Amount = None,
    limit: Annotated[list[str] | None, Parameter(metavar="LIMIT")] = None,
    alert_at: Annotated[list[str] | None, Parameter(metavar="SHARE")] = None,
    pad: Annotated[str | None, Parameter(metavar="FACTOR")] = None,
    enforce: Annotated[bool | None, Parameter(negative="--no-enforce")] = None,
    common: Common = DEFAULTS,
) -> None:
    """Create an envelope, or change only the settings that you pass.

    The value `none` clears a setting, as in `--cap none`.

    Args:
        path: Such as proj-17 or proj-17/ads. The parent must exist.
        cap: The most that may be spent plus held. 0 admits nothing; none only tracks.
        unit: A currency, or a count such as tokens. The parent's, or USD.
        period: hour, day, week or month; none counts for good.
        tz: The periods' calendar, such as Europe/Amsterdam. The parent's, or UTC.
        max_hold: The largest single hold, here and below.
        limit: A further cap: 300/day, or 100/day/actor for each actor. Repeat it for several;
            they replace the earlier ones.
        alert_at: A share of the cap that raises an alert, such as 80%. Repeat it for several.
        pad: Hold this many times each estimate; auto pads those who under-estimate.
        enforce: With --no-enforce it admits all, and journals what it would have refused.
    """
    settings = parse_settings(
        path,
        cap=setting(cap),
        unit=setting(unit),
        period=setting(period),
        tz=setting(tz),
        max_hold=setting(max_hold),
        limits=UNSET if limit is None else [_limit(each) for each in _all_of(limit)],
        alert_at=UNSET if alert_at is None else _all_of(alert_at),
        pad=setting(pad),
        enforce=UNSET if enforce is None else enforce,
    )
    with open_ledger(common, create=True) as em:
        [change] = send(em, SetEnvelopes((settings,)))
    verb = {None: "Created", change.after: "No change to"}.get(change.before, "Changed")
    show(common, change.after, f"{verb} {path}: {summary(change.after)}.")


def top_up(
    path: str,
    amount: str,
    /,
    *,
    reason: Words = None,
    period: _Period = None,
    agent: Name = None,
    common: Common = DEFAULTS,
) -> None:
    """Raise a cap for the current period only.

    Args:
        path: The envelope.
        amount: How much to add.
        reason: For the journal.
        period: Raise the limit with this period, instead of the envelope's own cap.
        agent: Raise a per-actor limit, for this actor.
    """
    with open_ledger(common) as em:
        unit = em.envelopes.get(path).unit  # Read first: once it is made, nothing may fail.
        em.envelopes.top_up(path, amount, reason=reason, period=setting(period), actor=agent)
    added = to_decimal(parse_amount(amount))
    show(
        common,
        {"path": path, "amount": added, "unit": unit, "actor": agent, "reason": reason},
        f"Topped up {path} by {money(added, unit)}{f' for {agent}' if agent else ''}.",
    )


def _all_of(repeated: list[str]) -> list[str]:
    return [each for each in repeated if each.lower() != NONE]


def _limit(spelled: str) -> Limit:
    cap, *rest = spelled.split("/")
    periods = [part for part in rest if part != "actor"]
    if len(periods) > 1:
        raise Invalid(
            f"The limit {quoted(spelled)} is unknown. Write 300/day, 100/day/actor or 500/actor.",
            field="limits",
        )
    return Limit(cap, parse_period(periods[0] if periods else None), per_actor="actor" in rest)
