"""Sees one call of `act` through: start, run or verify, and report how it ended."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from earmark._client.act_plans import Plan
from earmark._client.acts import Act, AsyncAct, Frame, RunningAct, frames
from earmark._client.claims import AsyncClaim, Claim, ClaimHandle
from earmark._client.effects import how_to_settle
from earmark._client.flows import Call, Flow, NeverCalled, cause_of
from earmark._client.handles import AsyncHold, Hold, HoldHandle
from earmark._client.heartbeat import MAX_LATE_GRANTS, always_late, is_late
from earmark._client.link import Link
from earmark._client.twins import Acting
from earmark._engine.jobs import Job, new_request_id
from earmark._queries.shared import GetEffect
from earmark._results.shared import Done, Effect
from earmark._rules.shared.claims import Take
from earmark._rules.shared.effect_end import EndRun, RenewRun, Run
from earmark._rules.shared.effect_start import Start
from earmark._values.names import quoted
from earmark._values.payloads import as_type, return_type, to_json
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

_log = logging.getLogger("earmark")
_KINDS: dict[bool, tuple[type[RunningAct[Any, Any]], type[HoldHandle], type[ClaimHandle]]] = {
    False: (Act, Hold, Claim),
    True: (AsyncAct, AsyncHold, AsyncClaim),
}
_MAX_VERIFICATIONS = 3


class ActRunner(Acting):
    def __init__(self, link: Link, actor: str, plan: Plan, *, is_async: bool) -> None:
        super().__init__(link, actor)
        self._plan, self._key, self._is_async = plan, plan.start.key, is_async

    def flow(self) -> Flow[Any]:
        if self._is_reentry():
            raise InProgress(
                f"{quoted(self._key)} is running further up this very call, so waiting for it "
                "would never end. Give the inner effect a key of its own.",
                effect=(yield from self._ask(GetEffect(self._key))),
            )
        patience, verifications = self._patience(self._plan.wait), 0
        while True:
            start = yield from self._start()
            effect, run = start.effect, start.run
            match start.outcome:
                case "run" if run:
                    return (yield from self._run(start, run))
                case "done":
                    return self._stored_result(effect)
                case "in_doubt":
                    raise _in_doubt(start)
                case "verify" if run:
                    if found := (yield from self._verify(start, run)):
                        return found.result
                    if (verifications := verifications + 1) == _MAX_VERIFICATIONS:
                        raise _in_doubt(start, "What verify found was out of date each time.")
                case "wait":
                    if patience.is_spent:
                        self._link.engine.tallies.refused(
                            self._actor, "effect", effect.key, effect.actor
                        )
                        raise _in_progress(effect)
                    yield from patience.pause(("effect", effect.key, effect.actor))

    def _is_reentry(self) -> bool:
        return any(
            frame.ledger_id == self._link.engine.ledger_id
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
            self._tally(refusal)
            raise
        except Unavailable as cause:
            if job.resent or confirming:  # It may have landed, and would end in a needless doubt.
                undo = EndRun(Run(self._key, runner), "not_done")
                with suppress(Unavailable):
                    yield partial(self._link.spool.keep, Job(undo, job.caller), undo, cause)
            raise
        return start

    def _run(self, start: Start, run: Run) -> Flow[Any]:
        pid = os.getpid()
        try:
            result = yield from self._call(self._plan.fn, start, run)
        except GeneratorExit:
            raise
        except BaseException as error:
            if pid == os.getpid():  # A forked child's exit is not the end of its parent's run.
                yield from self._report_failure(run, error)
            if isinstance(error, NeverCalled):
                raise Invalid(str(error), field="fn") from None
            raise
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
        frame = Frame(self._act(start), link.engine.ledger_id)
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
        try:
            text = to_json(result, "result")
        except Exception as error:  # Whatever the result is, the effect has happened.
            text = None
            why = str(error) if isinstance(error, Invalid) else cause_of(error)
            _log.warning("%s is done, but later callers get no result. %s", quoted(self._key), why)
        first = yield from self._record(EndRun(run, "done", verifying, text))
        if first is not None and first.result_state == "stored":
            return self._stored_result(first)
        return result

    def _report_failure(self, run: Run, error: BaseException) -> Flow[None]:
        not_done = isinstance(error, (NotDone, NeverCalled, *self._plan.release_on))
        command = (
            EndRun(run, "not_done") if not_done else EndRun(run, "unknown", cause=cause_of(error))
        )
        try:
            yield from self._record(command)
        except EarmarkError as failure:
            error.add_note(f"earmark: {failure}")  # The caller's own error matters more.
        if not not_done:
            error.add_note(
                f"earmark: {quoted(self._key)} is in doubt, since this error doesn't prove that "
                f"nothing happened. {how_to_settle(self._key)}"
            )

    def _stored_result(self, effect: Effect) -> Any:
        if effect.result_state != "stored":
            gone = "was erased" if effect.result_state == "erased" else "could not be stored"
            raise AlreadySettled(
                f"{quoted(self._key)} is done (by {effect.actor}), and its result {gone}. "
                "Don't do it again.",
                effect=effect,
            )
        annotation = return_type(self._plan.annotated)
        if effect.result is None or annotation is Any:
            return effect.result
        try:
            return as_type(effect.result, annotation)
        except ValueError:
            _log.warning("The stored result of %s is no %s.", quoted(self._key), annotation)
            return effect.result


def _in_doubt(start: Start, more: str = "") -> InDoubt:
    effect = start.effect
    sentences = [
        f"{quoted(effect.key)} may have happened: {effect.actor} started it at "
        f"{effect.started_at:%Y-%m-%d %H:%M} UTC, and it ended without an answer ({effect.cause}).",
        more,
        "Don't repeat it under another key.",
        how_to_settle(effect.key),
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
