"""`earmark holds`"""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any

from cyclopts import Parameter

from earmark._cli.connecting import now, open_ledger
from earmark._cli.failures import warn
from earmark._cli.options import DEFAULTS, Common, Name, State, one_more_than
from earmark._cli.output import show
from earmark._cli.terminal import Line, Part, table
from earmark._client.handles import Hold
from earmark._words.wording import moment, money

_STYLES = {"held": "cyan", "in_doubt": "bold yellow", "committed": "green"}


def holds(
    path: str | None = None,
    /,
    *,
    all: bool = False,
    state: State = None,
    agent: Name = None,
    limit: Annotated[int, Parameter(alias="-n", metavar="N")] = 100,
    common: Common = DEFAULTS,
) -> None:
    """List the open holds, newest first.

    Args:
        path: Only those in this envelope and below.
        all: Settled holds and bookings too.
        state: Only held, in_doubt, committed, released or expired.
        agent: Only this actor's. (--actor says who you are.)
        limit: At most this many. Defaults to 100.
    """
    wanted: Any = state if state is not None or all else "open"
    with open_ledger(common) as em:
        found = em.holds.list(path, state=wanted, actor=agent, limit=one_more_than(limit))
    nothing = "No open holds. --all shows settled ones." if wanted == "open" else "No such holds."
    show(common, found[:limit], _lines(found[:limit], now(em)) if found else nothing)
    if len(found) > limit:
        warn(f"These are only the newest {limit:,}. Raise --limit for more.")


def _lines(found: list[Hold], now: datetime) -> Iterator[Line]:
    header, *rows = table(["Id", "State", "Amount", "Envelope"], map(_cells, found), numbers={2})
    yield header
    for row, hold in zip(rows, found, strict=True):
        yield row
        yield f"  {', '.join(_details(hold, now))}", "dim"


def _cells(hold: Hold) -> list[Part]:
    amount = money(hold.amount if hold.actual is None else hold.actual, hold.unit)
    return [hold.id, (hold.state, _STYLES.get(hold.state, "dim")), amount, hold.envelope]


def _details(hold: Hold, now: datetime) -> Iterator[str]:
    yield f"{hold.actor} at {moment(hold.granted_at, now)}"
    if hold.state == "held" and hold.expires_at:
        yield f"until {moment(hold.expires_at, now)}"
    if hold.attempt > 1:
        yield f"attempt {hold.attempt}"
    if hold.estimated:
        yield "estimated"
    if hold.overage:
        yield f"overage {money(hold.overage, hold.unit)}"
    if hold.key:
        yield f"key {hold.key}"
    if hold.kind:
        yield f"kind {hold.kind}"
    yield from (f"{name}={value}" for name, value in hold.labels.items())
    if hold.note:
        yield f'"{hold.note}"'
