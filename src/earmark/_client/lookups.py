"""`em.holds` and `em.delegations`"""

from __future__ import annotations

import builtins
from typing import Generic, Literal, TypeVar, get_args

from earmark._client.flows import Flow
from earmark._client.handles import (
    AsyncDelegation,
    AsyncHold,
    Delegation,
    DelegationHandle,
    Hold,
    HoldHandle,
)
from earmark._client.twins import Acting, Awaiting, Blocking, operation
from earmark._queries.listings import GetDelegation, GetHold, ListDelegations, ListHolds
from earmark._results import HoldState
from earmark._rules.budgets.settling import Adjust
from earmark._values.amounts import Amount, parse_amount
from earmark._values.names import maybe_note, maybe_word, parse_name, parse_word
from earmark._wire.arguments import maybe_count, maybe_path, parse_choice

H = TypeVar("H", bound=HoldHandle)
D = TypeVar("D", bound=DelegationHandle)


class HoldCalls(Acting, Generic[H]):
    _hold: type[H]

    @operation
    def get(self, id: str) -> Flow[H]:
        """A hold or a booking as it stands now."""
        info = yield from self._ask(GetHold(parse_word(id, "id")))
        return self._hold(self._link, self._actor, info)

    @operation
    def list(
        self,
        envelope: str | None = None,
        *,
        state: HoldState | Literal["open"] | None = None,
        actor: str | None = None,
        limit: int | None = 1000,
    ) -> Flow[builtins.list[H]]:
        """Holds and bookings, newest first. The state "open" covers held and in doubt."""
        query = ListHolds(
            maybe_path(envelope),
            None if state is None else parse_choice(state, "state", ("open", *get_args(HoldState))),
            maybe_word(actor, "actor"),
            maybe_count(limit, "limit"),
        )
        return [self._hold(self._link, self._actor, info) for info in (yield from self._ask(query))]

    @operation
    def adjust(self, id: str, actual: Amount, *, reason: str | None = None) -> Flow[H]:
        """The operator's correction: book `actual` for this id, whatever was booked before."""
        command = Adjust(
            parse_word(id, "id"),
            None,
            parse_amount(actual, "actual", signed=True),
            maybe_note(reason, "reason"),
        )
        return self._hold(self._link, self._actor, (yield from self._send(command)))


class Holds(HoldCalls[Hold], Blocking):
    """Finds and corrects holds."""

    _hold = Hold


class AsyncHolds(HoldCalls[AsyncHold], Awaiting):
    """Finds and corrects holds."""

    _hold = AsyncHold


class DelegationCalls(Acting, Generic[D]):
    _delegation: type[D]

    @operation
    def get(self, path: str) -> Flow[D]:
        """The latest delegation at `path`, so that another process can extend or close it."""
        info = yield from self._ask(GetDelegation(parse_name(path, "path")))
        return self._delegation(self._link, self._actor, info)

    @operation
    def list(self, path: str | None = None) -> Flow[builtins.list[D]]:
        """The open delegations, or those under `path`."""
        found = yield from self._ask(ListDelegations(maybe_path(path)))
        return [self._delegation(self._link, self._actor, info) for info in found]


class Delegations(DelegationCalls[Delegation], Blocking):
    """Finds delegations."""

    _delegation = Delegation


class AsyncDelegations(DelegationCalls[AsyncDelegation], Awaiting):
    """Finds delegations."""

    _delegation = AsyncDelegation
