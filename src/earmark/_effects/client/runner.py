"""Sees one call of `act` through: start, run or verify, and report how it ended."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from earmark._budgets.client.handles import AsyncHold, Hold, HoldHandle
from earmark._claims.client import AsyncClaim, Claim, ClaimHandle
from earmark._claims.rules import Take
from earmark._core.client.flows import Call, Flow, NeverCalled, cause_of
from earmark._core.client.late_grants import MAX_LATE_GRANTS, always_late, is_late
from earmark._core.client.link import Link
from earmark._core.client.outcomes import (
    DONE,
    Ending,
    ending_of_error,
    ending_of_result,
    may_be_a_result,
    signal_of,
)
from earmark._core.client.sync_async import Acting
from earmark._core.engine.jobs import Job, new_request_id
from earmark._core.results import Effect
from earmark._core.values.names import quoted
from earmark._effects.client.acts import Act, AsyncAct, Frame, RunningAct, frames
from earmark._effects.client.lookups import how_to_settle
from earmark._effects.client.plans import Plan
from earmark._effects.client.stored_results.annotations import refuse_unstorable
from earmark._effects.client.stored_results.storing import Unreadable, restore, store
from earmark._effects.ending import EndRun, RenewRun, Run
from earmark._effects.queries import GetEffect
from earmark._effects.results import Done
from earmark._effects.starting import Start
from earmark.errors import (
    AlreadySettled,
    ClaimLost,
    EarmarkError,
    InDoubt,
    InProgress,
    Invalid,
    NotDone,
    Refused,
    Unavailable,
)

_KINDS: dict[bool, tuple[type[RunningAct[Any, Any]], type[HoldHandle], type[ClaimHandle]]] = {
    False: (Act, Hold, Claim),
    True: (AsyncAct, AsyncHold, AsyncClaim),
}
_MAX_VERIFICATIONS = 3


class ActRunner(Acting):
    def __init__(self, link: Link, actor: str, plan: Plan, *, is_async: bool) -> None:
        super().__init__(link, actor)
        self._plan, self._is_async = plan, is_async

    @property
    def _key(self) -> str:
        return self._plan.start.key

    def flow(self) -> Flow[Any]:
        refuse_unstorable(self._plan.annotated)
        result = yield from self._result()
        if isinstance(result, BaseException) and may_be_a_result(type(result)):
            raise result
        return result

    def _result(self) -> Flow[Any]:
        backoff, verifications = self._backoff(self._plan.wait), 0
        while True:
            if self._is_reentry():
                raise InProgress(
                    f"{quoted(self._key)} is running further up this very call, so waiting for it "
                    "would never end. Give the inner effect a key of its own.",
                    effect=(yield from self._ask(GetEffect(self._key))),
                )
            start = yield from self._start()
            effect, run = start.effect, start.run
            match start.outcome:
                case "run" if run:
                    return (yield from self._run(start, run))
                case "done":
                    return self._stored_result(effect)
                case "moved" if start.moved_to:
                    self._plan.start = replace(self._plan.start, key=start.moved_to, aliases=())
                case "in_doubt":
                    raise _in_doubt(start)
                case "verify" if run:
                    if found := (yield from self._verify(start, run)):
                        return found.result
                    if (verifications := verifications + 1) == _MAX_VERIFICATIONS:
                        raise _in_doubt(start, "What verify found was out of date each time.")
                case "wait":
                    if backoff.is_spent:
                        self._link.engine.friction.refused(
                            self._actor, "effect", effect.key, effect.actor
                        )
                        raise _in_progress(effect)
                    yield from backoff.pause(("effect", effect.key, effect.actor))

    def _is_reentry(self) -> bool:
        origin = self._plan.start.origin
        return any(
            frame.ledger_id == self._link.engine.ledger_id
            and (frame.origin == origin or None in (frame.origin, origin))
            for frame in frames.get()
            if frame.act.key == self._key and not frame.is_over
        )

    def _start(self) -> Flow[Start]:
        """A grant that is heard of late is confirmed first, as another may have taken over."""
        runner, confirming = new_request_id(), False
        for _ in range(MAX_LATE_GRANTS):
            asked_at = time.monotonic()
            start = yield from self._ask_to_start(runner, confirming)
            if start.outcome == "again":
                yield from self._call_off(runner)
                runner, confirming = new_request_id(), False
            elif start.run and is_late(asked_at, self._plan.start.lease, confirming):
                confirming = True
            else:
                return start
        yield from self._call_off(runner)
        raise always_late(quoted(self._key))

    def _call_off(self, runner: str) -> Flow[Effect | None]:
        return self._record(EndRun(Run(self._key, runner), "not_done"))

    def _ask_to_start(self, runner: str, confirming: bool) -> Flow[Start]:
        job = Job(replace(self._plan.start, runner=runner), self._link.caller(self._actor))
        try:
            start: Start = yield job
        except Refused as refusal:
            if isinstance(refusal, ClaimLost) and self._plan.held_claim:
                self._plan.held_claim._knows_it_lost = True
            self._count(refusal)
            raise
        except Unavailable as cause:
            if job.resent or confirming:  # It may have landed, and would end in a needless doubt.
                undo = EndRun(Run(self._key, runner), "not_done")
                with suppress(Unavailable):
                    yield partial(self._link.spool.keep, Job(undo, job.caller), undo, cause)
            raise
        return start

    def _run(self, start: Start, run: Run) -> Flow[Any]:
        pid, earlier, proofs = os.getpid(), sys.exception(), self._plan.release_on
        try:
            result = yield from self._call(self._plan.fn, start, run)
        except GeneratorExit:
            raise
        except BaseException as error:
            if pid != os.getpid():  # A forked child's exit is not the end of its parent's run.
                raise
            if (ending := ending_of_error(error, proofs, earlier)) == DONE:
                return (yield from self._report_done(run, error, verifying=False))
            yield from self._report_error(run, error, ending)
            if isinstance(error, NeverCalled):
                raise Invalid(str(error), field="fn") from None
            raise
        if (ending := ending_of_result(result, proofs)) != DONE:
            yield from self._record(EndRun(run, ending.outcome, cause=ending.cause))
            return result
        return (yield from self._report_done(run, result, verifying=False))

    def _verify(self, start: Start, run: Run) -> Flow[Done | None]:
        """None if the provider never saw it, so that it may run."""
        try:
            found = yield from self._call(self._plan.verify or Done, start, run)
            if not isinstance(found, Done):
                raise Invalid("verify must return earmark.Done(result) or raise earmark.NotDone.")
        except NotDone:
            yield from self._send(EndRun(run, "not_done", verifying=True))
            return None
        except GeneratorExit:
            raise
        except BaseException as error:
            with suppress(Unavailable):
                yield from self._send(EndRun(run, "unknown", True, cause=cause_of(error)))
            if isinstance(error, Exception):
                is_ours = isinstance(error, Invalid | NeverCalled)
                why = str(error) if is_ours else f"verify raised {cause_of(error)}."
                raise _in_doubt(start, why) from error
            raise
        return Done((yield from self._report_done(run, found.result, verifying=True)))

    def _call(self, function: Callable[[Any], Any], start: Start, run: Run) -> Flow[Any]:
        link, lease = self._link, self._plan.start.lease
        frame = Frame(self._act(start), link.engine.ledger_id, self._plan.start.origin)
        renewal = link.keep_renewing(RenewRun(run, lease), self._actor, lease)
        outer = frames.set((*(each for each in frames.get() if not each.is_over), frame))
        try:
            return (yield Call(function, (frame.act,)))
        finally:
            link.heartbeat.cancel(renewal)
            frame.is_over = True
            with suppress(ValueError):  # A dropped task is closed in another context.
                frames.reset(outer)

    def _act(self, start: Start) -> RunningAct[Any, Any]:
        act_kind, hold_kind, claim_kind = _KINDS[self._is_async]
        plan, effect, owner = self._plan, start.effect, (self._link, self._actor)
        claim = plan.held_claim
        if start.lease and isinstance(plan.start.claim, Take):
            claim = claim_kind(*owner, start.lease, plan.start.claim.terms.secret)
        hold = hold_kind(*owner, start.hold) if start.hold else None
        return act_kind(effect.key, effect.id, effect.attempt, plan.arguments, hold, claim)

    def _report_done(self, run: Run, result: Any, *, verifying: bool) -> Flow[Any]:
        command, problem = EndRun(run, "done", verifying), None
        try:
            stored = store(result)
            command = replace(command, result=stored.plain, typed_result=stored.typed)
        except Exception as error:  # Whatever the result is, the effect has happened.
            is_ours = isinstance(error, Invalid)
            problem = str(error) if is_ours else f"Storing its result raised {cause_of(error)}."
        first = yield from self._record(command)
        if first is not None and first.result_state == "stored":
            return self._stored_result(first)
        if problem:
            raise AlreadySettled(
                f"{quoted(self._key)} is done, so don't do it again. {problem} Have the function "
                "return data instead, such as an id. What it returned is this error's `result`.",
                result=result,
            )
        return result

    def _report_error(self, run: Run, error: BaseException, ending: Ending) -> Flow[None]:
        try:
            yield from self._record(EndRun(run, ending.outcome, cause=ending.cause))
        except EarmarkError as problem:
            error.add_note(f"earmark: {problem}")  # The caller's own error matters more.
        if ending.outcome == "unknown" and signal_of(type(error)) == "retry":
            error.add_note(
                "earmark: where you ask for a retry before you have acted, raise it `from "
                "earmark.NotDone()`, or pass that as Celery's `exc`. The key is then free again."
            )
        if ending.outcome == "unknown":
            error.add_note(
                f"earmark: {quoted(self._key)} is in doubt, since this error doesn't prove that "
                f"nothing happened. {how_to_settle(self._key, run.attempt)}"
            )

    def _stored_result(self, effect: Effect) -> Any:
        gone = "was erased" if effect.result_state == "erased" else "could not be stored"
        if effect.result_state == "stored":
            try:
                return restore(effect.result, effect.typed_result, self._plan.annotated)
            except Unreadable as why:
                gone = f"can't be given as it was, since {why}"
        raise AlreadySettled(
            f"{quoted(self._key)} is done (by {effect.actor}), and its result {gone}. "
            "Don't do it again.",
            effect=effect,
        )


def _in_doubt(start: Start, more: str = "") -> InDoubt:
    effect = start.effect
    sentences = [
        f"{quoted(effect.key)} may have happened: {effect.actor} started it at "
        f"{effect.started_at:%Y-%m-%d %H:%M} UTC, and it ended without an answer ({effect.cause}).",
        more,
        "Don't repeat it under another key.",
        how_to_settle(effect.key, effect.attempt),
    ]
    return InDoubt(" ".join(filter(None, sentences)), effect=effect, hold=start.hold)


def _in_progress(effect: Effect) -> InProgress:
    doing = (
        f"{effect.actor} (process {effect.pid} on {effect.host}) is running"
        if effect.state == "running"
        else "Another caller is verifying"
    )
    return InProgress(
        f"{doing} {quoted(effect.key)} now. Ask again later with the same key to get its result.",
        effect=effect,
    )
