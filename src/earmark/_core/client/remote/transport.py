"""Takes the commands of one process to a server, in batches over a few connections."""

import time
from functools import cache, partial
from typing import Any, TypeVar

import msgspec

from earmark._core.access.tokens import GetToken
from earmark._core.client.remote.channel import Channel, NeverSent, RateLimitHit, seconds_to_wait
from earmark._core.engine.engine import MAX_WAITING
from earmark._core.engine.forks import watch_forks
from earmark._core.engine.friction import FrictionCounter
from earmark._core.engine.jobs import Job, fail, finish, mark, retry_pause
from earmark._core.engine.lanes import Lane
from earmark._core.operations import SLOW_SECONDS, Command, Operation, Query
from earmark._core.results import Token
from earmark._core.rows import Caller
from earmark._core.stores.base import Interrupted, Unusable
from earmark._core.values.amounts import encode_json
from earmark._core.values.scopes import scope_of
from earmark._core.values.secrets import digest_of
from earmark._core.values.times import Micros
from earmark._core.values.traces import TRACEPARENT
from earmark._core.wire.batches import MAX_BODY_BYTES, Answer, Call, own_request_id
from earmark._core.wire.problems import error_in
from earmark._core.wire.routes import route_of
from earmark.errors import EarmarkError, Forbidden, Invalid, Unavailable

T = TypeVar("T")

_PENDING = "its store is slow or down, or another process, perhaps a paused one, holds a lock"
_GRACE_SECONDS = 1
"""For the server's own word that time is up, which says more than silence."""
_NAP_SECONDS = 0.1


class Remote:
    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        self._channel = Channel(url, token)
        self.address, self.timeout = self._channel.address, timeout
        self.digest = digest_of(self._channel.token)
        self.ledger_id = ""
        self.token: Token | None = None
        """What the server said of it when the connection was opened."""
        self.friction = FrictionCounter()
        self._clock_offset, self._closed = 0, False
        self._limited_until = 0.0
        self._new_lanes()
        watch_forks(self)

    def open(self) -> None:
        self.token = self._read(GetToken(None), "", retry_for=1)

    def submit(self, job: Job[Any], *, may_block: bool, timeout: float | None = None) -> None:
        job.allow(timeout or self.timeout)
        lane = self._lane_for(job)
        if self._closed:
            fail([job], self._was_closed())
        elif len(lane) >= MAX_WAITING:
            fail([job], Unavailable(f"Over {MAX_WAITING:,} commands are waiting. Slow down."))
        elif (command := self._deliverable(job)) is None:
            fail([job], Forbidden("It was kept under another token, and waits for the next one."))
        else:
            job.command = command
            lane.add(job, may_block=may_block and lane is self._main)

    def recover(self, job: Job[Any]) -> None:
        if not job.queued and not job.finished:
            job.resent = True
            self.submit(job, may_block=False)

    def request_id_of(self, job: Job[Any]) -> str:
        return own_request_id(
            job.request_id, job.caller.actor, route_of(job.command.operation).name
        )

    def query(self, query: Query[T], caller: Caller) -> T:
        read = partial(self._read, actor=caller.actor, retry_for=self.timeout)
        answer: T = query.read_whole(read)
        return answer

    def store_time(self) -> Micros:
        return time.time_ns() // 1000 + self._clock_offset

    def close(self) -> None:
        self._closed = True
        self._limited.drain()
        for lane in (self._main, self._heartbeats, self._stops, self._slow, self._blocked):
            lane.drain()
        self._channel.close()

    def before_fork(self) -> None:
        pass

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._channel.reconnect()
            self.friction.forget()
            self._new_lanes()

    def _deliverable(self, job: Job[Any]) -> Command[Any] | None:
        """A call from the spool was never checked, and must not borrow an admin's rights."""
        caller, own = job.caller, self.token
        if caller.token == self.digest:
            return job.command
        if not caller.actor:
            return None
        if own and own.actor != caller.actor and scope_of(own.allow).is_admin:
            return job.command.without_managing()
        return job.command

    def _new_lanes(self) -> None:
        self._main, self._heartbeats, self._stops, self._slow, self._blocked = (
            Lane(self._run, waits_for_locks=False) for _ in range(5)
        )
        self._limited = Lane(self._wait_out_the_limit, waits_for_locks=False)

    def _lane_for(self, job: Job[Any]) -> Lane:
        queue = job.command.operation.queue
        if queue == "stop":
            return self._stops
        if queue == "slow":
            return self._slow
        return self._heartbeats if queue == "heartbeat" else self._main

    def _read(self, query: Any, actor: str, retry_for: float) -> Any:
        if self._closed:
            raise self._was_closed()
        call = _encoded(query, actor=actor or None, traceparent=TRACEPARENT.get())
        seconds = self.timeout + (SLOW_SECONDS if query.operation.queue == "slow" else 0)
        give_up_at, pause = time.monotonic() + retry_for, 0.0
        while True:
            try:
                [answer] = self._exchange([call], seconds, reads=True)
            except Interrupted as error:
                if time.monotonic() + pause >= give_up_at:
                    raise self._no_answer(str(error)) from None
                pause = retry_pause(pause)
                continue
            wait = seconds_to_wait(answer.problem)
            if wait is None or time.monotonic() + wait >= give_up_at:
                return _result(query, answer)
            time.sleep(wait)

    def _run(self, jobs: list[Job[Any]], lane: Lane) -> None:
        pause = 0.0
        while jobs := self._still_wanted(jobs):
            try:
                sent, answers = self._send_some(jobs)
            except Interrupted as error:
                mark(jobs, str(error), resent=not isinstance(error, NeverSent))
                lane.backlog.note_failure(jobs)
                pause = retry_pause(pause)
                continue
            except Exception as error:
                return fail(jobs, error if isinstance(error, EarmarkError) else self._odd(error))
            lane.backlog.note_answer()
            finish([job for job, each in zip(sent, answers, strict=True) if self._take(job, each)])
            jobs = jobs[len(sent) :]
        return None

    def _send_some(self, jobs: list[Job[Any]]) -> tuple[list[Job[Any]], list[Answer]]:
        now, room = time.monotonic(), MAX_BODY_BYTES // 2
        calls: list[msgspec.Raw] = []
        for job in jobs:
            terms = {"id": job.request_id, "resent": job.resent, "actor": job.caller.actor or None}
            timeout = max(0, round(job.deadline - now, 3))
            call = _encoded(job.command, timeout=timeout, traceparent=job.trace, **terms)
            if (room := room - len(call)) < 0 and calls:
                break
            calls.append(call)
        sent = jobs[: len(calls)]
        seconds = min(job.deadline for job in sent) - now
        seconds += SLOW_SECONDS if sent[0].command.operation.queue == "slow" else 0
        return sent, self._exchange(calls, max(0, seconds))

    def _wait_out_the_limit(self, jobs: list[Job[Any]], lane: Lane) -> None:
        """In a lane of their own, so that the commits behind them don't wait too."""
        until = self._limited_until
        while (jobs := self._still_wanted(jobs)) and not self._closed:
            if (left := until - time.monotonic()) <= 0:
                for job in jobs:
                    self._lane_for(job).add(job)
                return
            time.sleep(min(left, _NAP_SECONDS))
        fail(jobs, self._was_closed())

    def _take(self, job: Job[Any], answer: Answer) -> bool:
        """False if the job is to be sent again."""
        if answer.pending:
            mark([job], _PENDING, resent=True)
            (self._stops if job.command.operation.queue == "stop" else self._blocked).add(job)
            return False
        if answer.used_up:
            job.start_afresh()
            self._lane_for(job).add(job)
            return False
        wait = seconds_to_wait(answer.problem)
        if wait and (until := time.monotonic() + wait) < job.deadline:
            job.trouble, self._limited_until = "your token is over its rate limit", until
            self._limited.add(job)
            return False
        try:
            job.answer = _result(job.command, answer)
        except EarmarkError as error:
            job.error = error.with_traceback(None)
            # The server's store may have taken it all the same.
            job.resent = job.resent or (isinstance(error, Unavailable) and not wait)
        return True

    def _exchange(
        self, calls: list[msgspec.Raw], seconds: float, *, reads: bool = False
    ) -> list[Answer]:
        try:
            reply = self._channel.exchange(calls, seconds + _GRACE_SECONDS, reads=reads)
        except RateLimitHit as hit:
            return [Answer(problem=hit.problem)] * len(calls)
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


def _encoded(asked: Any, **terms: Any) -> msgspec.Raw:
    route = route_of(asked.operation)
    return msgspec.Raw(encode_json(Call(route.name, route.arguments.write(asked), **terms)))


def _result(asked: Any, answer: Answer) -> Any:
    try:
        if answer.problem is not None:
            raise error_in(answer.problem)
        return _decoder(asked.operation).decode(answer.result)
    except msgspec.MsgspecError as error:
        raise Unavailable(
            f"The server's answer can't be read ({error}). Upgrade earmark."
        ) from None


@cache
def _decoder(operation: Operation) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(route_of(operation).answer)
