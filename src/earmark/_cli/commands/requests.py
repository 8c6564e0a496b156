"""`earmark requests`"""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any

from cyclopts import Parameter

from earmark._cli.connecting import now, open_ledger
from earmark._cli.failures import REFUSED
from earmark._cli.options import DEFAULTS, Common, Most, Quiet, State, Words, one_more_than
from earmark._cli.output import show, show_list
from earmark._cli.terminal import Line, text
from earmark._results.planning import BudgetRequest
from earmark._words.wording import ago, money

_Id = Annotated[str, Parameter(help="The request, from `requests list`.")]
_Wait = Annotated[
    str | None,
    Parameter(
        metavar="DURATION", help="Wait this long for the answer, and exit with 3 unless it is yes."
    ),
]
_STYLES = {"pending": "bold yellow", "approved": "green", "denied": "red", "replaced": "dim"}


def ask(
    path: str,
    amount: str,
    /,
    *,
    reason: Annotated[str, Parameter(metavar="TEXT")],
    wait: _Wait = None,
    quiet: Quiet = False,
    common: Common = DEFAULTS,
) -> int | None:
    """Ask a person for more room. An approval reserves nothing, so reserve again.

    Args:
        path: The envelope or delegation.
        amount: How much more you need. Another amount replaces your pending request.
        reason: For the person who decides.
        quiet: Print only the request's id.
    """
    with open_ledger(common) as em:
        request = em.requests.ask(path, amount, reason=reason, wait=0 if wait is None else wait)
    show(common, request, [request.id] if quiet else _lines(request, now(em)))
    return _verdict(request, wait)


def list_requests(
    path: str | None = None,
    /,
    *,
    all: bool = False,
    state: State = None,
    limit: Most = 100,
    common: Common = DEFAULTS,
) -> None:
    """List the requests that wait for an answer, newest first.

    Args:
        path: Only those for this envelope and below.
        all: Answered ones too.
        state: Only pending, approved, denied or replaced.
    """
    wanted: Any = state if state is not None or all else "pending"
    with open_ledger(common) as em:
        found = em.requests.list(path, state=wanted, limit=one_more_than(limit))

    def lines(some: list[BudgetRequest]) -> Iterator[Line]:
        for request in some:
            yield from _lines(request, now(em))
        if any(request.state == "pending" for request in some):
            yield from ["", "Answer with `earmark requests approve ID` or `deny ID`."]

    nothing = "No request is waiting." if wanted == "pending" else "No such requests."
    show_list(common, found, limit, lines, nothing)


def show_request(id: _Id, /, *, wait: _Wait = None, common: Common = DEFAULTS) -> int | None:
    """Show a request, with its answer."""
    with open_ledger(common) as em:
        request = em.requests.get(id, wait=0 if wait is None else wait)
    show(common, request, _lines(request, now(em)))
    return _verdict(request, wait)


def approve(
    id: _Id, amount: str | None = None, /, *, note: Words = None, common: Common = DEFAULTS
) -> None:
    """Grant a request, as a top-up for the current period.

    Each limit that would keep the asker from that much more is raised.

    Args:
        amount: Grant this instead of what was asked for.
        note: The asker reads it.
    """
    with open_ledger(common) as em:
        request = em.requests.approve(id, amount, note=note)
    show(common, request, _lines(request, now(em)))


def deny(id: _Id, /, *, note: Words = None, common: Common = DEFAULTS) -> None:
    """Turn a request down.

    Args:
        note: The asker reads it.
    """
    with open_ledger(common) as em:
        request = em.requests.deny(id, note=note)
    show(common, request, _lines(request, now(em)))


def _verdict(request: BudgetRequest, wait: str | None) -> int | None:
    """So that `earmark requests ask … --wait 10m && earmark reserve …` does the right thing."""
    return REFUSED if wait is not None and request.state != "approved" else None


def _lines(request: BudgetRequest, now: datetime) -> Iterator[Line]:
    yield text((request.id, "bold"), " is ", (request.state, _STYLES[request.state]))
    yield (
        f"  {request.actor} asked for {money(request.amount, request.unit)} more in "
        f'{request.envelope} {ago(request.asked_at, now)}: "{request.reason}"'
    )
    note = f': "{request.note}"' if request.note else ""
    if request.granted is not None:
        raised = f", which raised {', '.join(request.raised)}" if request.raised else ""
        yield f"  {request.decided_by} granted {money(request.granted, request.unit)}{raised}{note}"
    elif request.state == "denied":
        yield f"  {request.decided_by} denied it{note}"
