"""What a server remembers of the calls in batches, so that a resend can join its call."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

from earmark._core.engine.engine import MAX_WAITING
from earmark._core.engine.jobs import Job
from earmark._core.rows import Caller
from earmark._core.values.digests import json_digest
from earmark._http.ledger import Ledger


class Resends:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._under_way: dict[str, Job[Any]] = {}
        self._expected: OrderedDict[str, None] = OrderedDict()

    def expect(self, pending: Iterable[Job[Any]]) -> None:
        for job in pending:
            self._expected[_call_of(job.request_id, job.caller)] = None
        while len(self._expected) > MAX_WAITING:
            self._expected.popitem(last=False)

    def was_expected(self, request_id: str | None, caller: Caller) -> bool:
        """True once for each answer of `pending`."""
        if is_expected := (call := _call_of(request_id, caller)) in self._expected:
            del self._expected[call]
        return is_expected

    def start_or_join(self, job: Job[Any], args: dict[str, Any], timeout: float | None) -> Job[Any]:
        """No outcome is kept for a later resend, as a lease or a token may end meanwhile."""
        name = _call_of(job.request_id, job.caller) + _resend_mark(job, args)
        if (earlier := self._under_way.get(name)) and not earlier.finished:
            return earlier
        self._under_way[name] = job
        self._ledger.start(job, timeout).add_done_callback(lambda _: self._forget(name, job))
        return job

    def _forget(self, name: str, job: Job[Any]) -> None:
        if self._under_way.get(name) is job:
            del self._under_way[name]


def _call_of(request_id: str | None, caller: Caller) -> str:
    """Only the same token may join a job: its rights were checked for that job alone."""
    return f"{request_id} {caller.token}"


def _resend_mark(job: Job[Any], args: dict[str, Any]) -> str:
    """A resend joins only another resend, with the same arguments.

    A first try may miss the receipt, and take what a resend did elsewhere for a repeat. The spool
    sends a refused booking again with another date.
    """
    return json_digest(args) if job.resent else ""
