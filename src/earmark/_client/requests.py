"""`em.requests`"""

from __future__ import annotations

import builtins
from typing import get_args

from earmark._client.flows import Flow
from earmark._client.patience import parse_wait
from earmark._client.twins import Acting, Awaiting, Blocking, operation
from earmark._queries.planning import GetRequest, ListRequests
from earmark._results.planning import BudgetRequest, RequestState
from earmark._rules.budgets.requests import Approve, Ask, Deny
from earmark._values.amounts import Amount, parse_amount
from earmark._values.names import maybe_note, parse_name, parse_word
from earmark._values.times import Duration
from earmark._wire.arguments import maybe_count, maybe_path, parse_choice


class RequestCalls(Acting):
    @operation
    def ask(
        self, envelope: str, amount: Amount, *, reason: str, wait: Duration = 0
    ) -> Flow[BudgetRequest]:
        """Ask a person for `amount` more room, and `wait` for the answer. See its `state`.

        Asking again for the same amount gives the same request; another amount replaces it.
        An approval reserves nothing, so reserve again.
        """
        patience, why = parse_wait(wait), maybe_note(reason, "reason") or ""
        asked = Ask(parse_name(envelope, "envelope"), parse_amount(amount), why)
        return (yield from self._decided((yield from self._send(asked)), patience))

    @operation
    def get(self, id: str, *, wait: Duration = 0) -> Flow[BudgetRequest]:
        """A request, once it is decided or `wait` is over."""
        patience, query = parse_wait(wait), GetRequest(parse_word(id, "id"))
        return (yield from self._decided((yield from self._ask(query)), patience))

    @operation
    def list(
        self,
        envelope: str | None = None,
        *,
        state: RequestState | None = "pending",
        limit: int | None = 1000,
    ) -> Flow[builtins.list[BudgetRequest]]:
        """The requests that wait, newest first. `state=None` gives all."""
        only = None if state is None else parse_choice(state, "state", get_args(RequestState))
        return self._ask(ListRequests(maybe_path(envelope), only, maybe_count(limit, "limit")))

    @operation
    def approve(
        self, id: str, amount: Amount | None = None, *, note: str | None = None
    ) -> Flow[BudgetRequest]:
        """Top up, for the current period, each limit that keeps the asker from `amount` more."""
        granted = None if amount is None else parse_amount(amount)
        return self._send(Approve(parse_word(id, "id"), granted, maybe_note(note)))

    @operation
    def deny(self, id: str, *, note: str | None = None) -> Flow[BudgetRequest]:
        """Turn a request down. The asker reads `note`."""
        return self._send(Deny(parse_word(id, "id"), maybe_note(note)))

    def _decided(self, request: BudgetRequest, wait: int) -> Flow[BudgetRequest]:
        patience = self._patience(wait)
        while request.state == "pending" and not patience.is_spent:
            yield from patience.pause(None)
            request = yield from self._ask(GetRequest(request.id))
        return request


class Requests(RequestCalls, Blocking):
    """Agents ask for more budget, and a person answers."""


class AsyncRequests(RequestCalls, Awaiting):
    """Agents ask for more budget, and a person answers."""
