"""Takes the commands of one process to a server, in batches over a few connections."""

import time
from functools import cache, partial
from typing import Any, TypeVar

import msgspec

from earmark._client.remote.channel import Channel, NeverSent
from earmark._client.remote.paging import whole_journal, whole_list
from earmark._engine.engine import MAX_WAITING
from earmark._engine.forks import watch_forks
from earmark._engine.jobs import Job, fail, finish, mark, retry_pause
from earmark._engine.lanes import Lane
from earmark._engine.operations import HEARTBEATS, SLOW, SLOW_SECONDS
from earmark._engine.tallies import Tallies
from earmark._queries.access import GetToken
from earmark._queries.journal import ReadJournal
from earmark._results.access import Token
from earmark._rules.base import Caller, Query
from earmark._stores.base import Interrupted, Unusable
from earmark._values.amounts import encode_json
from earmark._values.secrets import digest_of
from earmark._values.times import Micros
from earmark._wire.batches import MAX_BODY_BYTES, Answer, Call
from earmark._wire.problems import error_in
from earmark._wire.table import ROUTE_OF, ROUTES
from earmark.errors import EarmarkError, Forbidden, Invalid, Unavailable

T = TypeVar("T")

_PENDING = "its store is slow or down, or another process, perhaps a paused one, holds a lock"
_GRACE_SECONDS = 1
"""For the server's own word that time is up, which says more than silence."""


class Remote:
    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        self._channel = Channel(url, token)
        self.address, self.timeout = self._channel.address, timeout
        self.digest = digest_of(self._channel.token)
        self.ledger_id = ""
        self.token: Token | None = None
        """What the server said of it when the connection was opened."""
        self.tallies = Tallies()
        self._clock_offset, self._closed = 0, False
        self._new_lanes()
        watch_forks(self)

    def open(self) -> None:
        self.token = self._read(GetToken(None), "", retry_for=1)

    def submit(self, job: Job[Any], *, may_block: bool, timeout: float | None = None) -> None:
        job.deadline = time.monotonic() + (timeout or self.timeout)
        if self._closed:
            fail([job], self._was_closed())
        elif len(self._main) >= MAX_WAITING:
            fail([job], Unavailable(f"Over {MAX_WAITING:,} commands are waiting. Slow down."))
        elif not job.caller.actor and job.caller.token != self.digest:
            fail([job], Forbidden("It was kept under another token, whose name is not known."))
        elif type(job.command) in SLOW:
            self._slow.add(job)
        elif type(job.command) in HEARTBEATS:
            self._heartbeats.add(job)
        else:
            self._main.add(job, may_block=may_block)

    def recover(self, job: Job[Any]) -> None:
        if not job.queued and not job.finished:
            job.resent = True
            self.submit(job, may_block=False)

    def query(self, query: Query[T], caller: Caller) -> T:
        read = partial(self._read, actor=caller.actor, retry_for=self.timeout)
        answer: T
        if page_size := ROUTE_OF[type(query)].page_size:
            answer = whole_list(query, page_size, read)  # type: ignore[assignment]
        else:
            answer = whole_journal(query, read) if isinstance(query, ReadJournal) else read(query)  # type: ignore[assignment]
        return answer

    def store_time(self) -> Micros:
        return time.time_ns() // 1000 + self._clock_offset

    def close(self) -> None:
        self._closed = True
        for lane in (self._main, self._heartbeats, self._slow, self._blocked):
            lane.drain()
        self._channel.close()

    def before_fork(self) -> None:
        pass

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._channel.reconnect()
            self.tallies.forget()
            self._new_lanes()

    def _new_lanes(self) -> None:
        self._main, self._heartbeats, self._slow, self._blocked = (
            Lane(self._run, patient=False) for _ in range(4)
        )

    def _read(self, query: Any, actor: str, retry_for: float) -> Any:
        if self._closed:
            raise self._was_closed()
        call = _encoded(query, actor=actor or None)
        seconds = self.timeout + (SLOW_SECONDS if type(query) in SLOW else 0)
        give_up_at, pause = time.monotonic() + retry_for, 0.0
        while True:
            try:
                return _result(query, self._exchange([call], seconds)[0])
            except Interrupted as error:
                if time.monotonic() + pause >= give_up_at:
                    raise self._no_answer(str(error)) from None
            pause = retry_pause(pause)

    def _run(self, jobs: list[Job[Any]], lane: Lane) -> None:
        pause = 0.0
        while jobs := self._still_wanted(jobs):
            try:
                sent, answers = self._send_some(jobs)
            except Interrupted as error:
                mark(jobs, str(error), resent=not isinstance(error, NeverSent))
                pause = retry_pause(pause)
                continue
            except Exception as error:
                return fail(jobs, error if isinstance(error, EarmarkError) else self._odd(error))
            for job, answer in zip(sent, answers, strict=True):
                self._take(job, answer)
            finish(job for job, answer in zip(sent, answers, strict=True) if not answer.pending)
            jobs = jobs[len(sent) :]
        return None

    def _send_some(self, jobs: list[Job[Any]]) -> tuple[list[Job[Any]], list[Answer]]:
        now, room = time.monotonic(), MAX_BODY_BYTES // 2
        calls: list[msgspec.Raw] = []
        for job in jobs:
            terms = {"id": job.request_id, "resent": job.resent, "actor": job.caller.actor or None}
            call = _encoded(job.command, timeout=max(0, round(job.deadline - now, 3)), **terms)
            if (room := room - len(call)) < 0 and calls:
                break
            calls.append(call)
        sent = jobs[: len(calls)]
        seconds = min(job.deadline for job in sent) - now
        seconds += SLOW_SECONDS if type(sent[0].command) in SLOW else 0
        return sent, self._exchange(calls, max(0, seconds))

    def _take(self, job: Job[Any], answer: Answer) -> None:
        if answer.pending:
            mark([job], _PENDING, resent=True)
            return self._blocked.add(job)
        try:
            job.answer = _result(job.command, answer)
        except EarmarkError as error:
            job.error = error.with_traceback(None)
            # The server's store may have taken it all the same.
            job.resent = job.resent or isinstance(error, Unavailable)
        return None

    def _exchange(self, calls: list[msgspec.Raw], seconds: float) -> list[Answer]:
        try:
            reply = self._channel.exchange(calls, seconds + _GRACE_SECONDS)
        except Unusable as error:
            why = str(error)
            raise Unavailable(why) if self.ledger_id else Invalid(why, field="url") from None
        if self.ledger_id not in ("", reply.ledger):
            raise Unavailable("The ledger was replaced by another while open. Connect again.")
        self.ledger_id, self._clock_offset = reply.ledger, reply.now - time.time_ns() // 1000
        return reply.answers

    def _still_wanted(self, jobs: list[Job[Any]]) -> list[Job[Any]]:
        now = time.monotonic()
        for job in jobs:
            if not job.finished and job.is_given_up(now):
                fail([job], self._no_answer(job.trouble))
        return [job for job in jobs if not job.finished]

    def _no_answer(self, trouble: str) -> Unavailable:
        return Unavailable(
            f"The server at {self.address} gave no answer ({trouble}), so nothing is permitted. "
            "Check on it and try again."
        )

    def _odd(self, error: Exception) -> Unavailable:
        failure = self._no_answer(type(error).__name__)
        failure.__cause__ = error
        return failure

    def _was_closed(self) -> Unavailable:
        return Unavailable(f"The connection to {self.address} was closed. Connect again.")


def _encoded(operation: Any, **terms: Any) -> msgspec.Raw:
    route = ROUTE_OF[type(operation)]
    return msgspec.Raw(encode_json(Call(route.name, route.arguments.write(operation), **terms)))


def _result(operation: object, answer: Answer) -> Any:
    try:
        if answer.problem is not None:
            raise error_in(answer.problem)
        return _decoder(ROUTE_OF[type(operation)].name).decode(answer.result)
    except msgspec.MsgspecError as error:
        raise Unavailable(f"The server's answer can't be read ({error}). Upgrade.") from None


@cache
def _decoder(name: str) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(ROUTES[name].answer)
