"""A reaper's round: say that it is alive, find what is due, and try each stop under a lease."""

from __future__ import annotations

import inspect
import logging
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Generic, TypeAlias, TypeVar

from earmark._budgets.metered.handles import MeteredHandle
from earmark._budgets.metered.queries import Due, ListDue
from earmark._budgets.metered.stopping import (
    MAX_REAPERS,
    ConfirmStop,
    NoteReapers,
    PutOffStop,
    RenewStop,
    TakeStop,
)
from earmark._core.client.flows import Call, Flow, NeverCalled, Pause
from earmark._core.client.late_grants import is_late
from earmark._core.client.sync_async import Acting
from earmark._core.values.arguments import parse_function
from earmark._core.values.names import MAX_WORD_BYTES, parse_word
from earmark.errors import Invalid

M = TypeVar("M", bound=MeteredHandle)
Reapers: TypeAlias = Mapping[str, Callable[[Any], Any]]

NOT_YET = "not yet"
_log = logging.getLogger("earmark")


def parse_reapers(value: object) -> Reapers:
    if not isinstance(value, Mapping) or not 0 < len(value) <= MAX_REAPERS:
        raise Invalid(
            f"reapers must map 1 to {MAX_REAPERS} names to functions that stop a resource.",
            field="reapers",
        )
    for function in value.values():
        parse_function(function, "reaper")
    return {parse_word(name, "reaper"): function for name, function in value.items()}


class Reaping(Acting, Generic[M]):
    _handle: type[M]

    def _due(self, reapers: Reapers, every: int) -> Flow[list[Due]]:
        yield from self._send(NoteReapers(tuple(reapers), every))
        return (yield from self._ask(ListDue(tuple(reapers))))

    def _visit(self, due: Due, reapers: Reapers, lease: int) -> Flow[M | None]:
        """The hold, if this tried to stop it."""
        names, asked_at = (due.reaper,) if due.reaper else (), time.monotonic()
        stop = yield from self._send(TakeStop(due.id, due.envelope, names, lease))
        if stop is None:
            return None
        yield Pause(0)  # The round of a cancelled caller ends here.
        renew = RenewStop(due.id, due.envelope, stop.id, lease)
        if is_late(asked_at, lease) and not (yield from self._send(renew)):
            return None
        renewal = self._link.keep_renewing(renew, self._actor, lease)
        try:
            hold = self._handle(self._link, self._actor, stop.hold)
            failure = yield from _try_to_stop(reapers[hold.reaper], hold)
        finally:
            self._link.heartbeat.cancel(renewal)
        if failure is None:
            hold._info = yield from self._send(ConfirmStop(due.id, due.envelope, hold.attempt))
        else:
            hold._info = yield from self._send(PutOffStop(due.id, due.envelope, stop.id, failure))
        return hold


def _try_to_stop(stop: Callable[[Any], object], hold: MeteredHandle) -> Flow[str | None]:
    """Why the stop isn't confirmed, if it isn't."""
    try:
        answer = yield partial(stop, hold)
        if inspect.isawaitable(answer):
            answer = yield Call(lambda: answer)
    except NeverCalled as error:
        raise Invalid(str(error), field="reapers") from None
    except Exception as error:
        failure = f"raised {type(error).__name__}"
    else:
        if isinstance(answer, bool):
            return None if answer else NOT_YET
        # A provider's reply is truthy even while the resource is still shutting down.
        failure = f"returned {type(answer).__name__}, not True or False"
    failure = failure.encode("ascii", "replace").decode()[:MAX_WORD_BYTES].strip()
    _log.warning("The reaper %s %s for %s. It will try again.", hold.reaper, failure, hold.id)
    return failure
