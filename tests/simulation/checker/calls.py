"""Guarantees 2, 3, 4 and 8: what a caller sees against what the store has committed."""

from collections import Counter, defaultdict
from sqlite3 import IntegrityError

from earmark import EarmarkError, Forbidden, NotDone, Unavailable
from tests.simulation.checker.part import Part, kind_of
from tests.simulation.scheduler import Cancelled

_HOUSEKEEPING = {
    *("alert.expired", "alert.threshold", "alert.in_doubt", "delegation.expired"),
    *("hold.doubted", "refund.capped", "alert.unreaped", "delegation.carried_over"),
    *("hold.renewed", "alert.long_hold", "alert.hold_in_doubt"),
    *("slice.reserved", "slice.extended", "slice.released", "slice.committed", "slice.adjusted"),
    *("credit.drawn", "credit.rolled_over", "statement.closed"),
    *("tool.read", "history.pruned", "refund.recounted"),
}
"""Any command may come upon these, and a renewal may be repeated freely."""
_READ_AFRESH = {
    *("Commit", "Release", "CloseDelegation", "RevokeToken", "Sweep", "NoteLapse", "RenewHold"),
    *(
        "EndRun",
        "TendProbe",
        "AskToStop",
        "ConfirmStop",
        "PutOffStop",
        "RevokeCredit",
        "CloseMonth",
    ),
    *("Authorize", "AttachHold", "NoteRead", "FoldHolds", "DropVersions", "DropEvents", "Forget"),
}
"""A repeat of these answers with the state as it then is. So does one of a hold without a key."""
_STARTS = ("StartEffect", "StartToolCall")
_LEASES = {"Take", "TakeAny", *_STARTS, "Borrow", "AskToProbe", "StartRefresh", "TakeStop"}
"""A first answer could outlive its lease, so each has its own check."""
_MAY_GO_UNANSWERED = {
    *("Commit", "Book", "Doubt", "Release", "EndRun"),  # These wait on disk.
    *("EndClaim", "ReturnLoan", "CloseDelegation", "AskToStop", "ConfirmStop"),  # These run out.
    "NoteDelivered",  # A repeat then gets the same answer once more.
}
_AFTERMATH_SECONDS = 5
_MOST_PUT_OFF = 200


class Calls(Part):
    def __init__(self, checker):
        super().__init__(checker)
        self._decisions = defaultdict(list)
        self._took_effect, self._requests = {}, {}
        self._cancelled, self._given_back = [], set()
        self._callers_jobs, self._put_off = {}, Counter()
        self.repeated = set()
        """The jobs of which another process has a copy."""

    def decided(self, decision):
        if decision.request is None:
            return
        if decision.command is None:
            self._put_off[decision.request] += 1
            goes_on = self._put_off[decision.request] < _MOST_PUT_OFF
            self.require(goes_on, 4, "The housekeeping before {} never ends.", decision.request)
            return
        self._decisions[decision.request].append(decision)
        self.reach("first try after its resend was answered", decision.is_overtaken)
        name, first = type(decision.command).__name__, self._took_effect.get(decision.request)
        kinds = {kind_of(event, decision) for event in decision.events}
        if name == "EndRun":  # If the clock jumps back, a repeat finds its lapsed claim alive.
            kinds.discard("claim.released")
        if name != "Ask":  # A call that was refused for want of an approval may yet be granted.
            kinds -= (
                {"alert.budget_request", "envelope.set"}
                if "alert.budget_request" in kinds
                else set()
            )
        takes_effect = bool(kinds - _HOUSEKEEPING) or (name == "Doubt" and "hold.doubted" in kinds)
        if takes_effect and decision.command.must_not_come_late():
            self._check_somebody_waits(decision)
        if first is None:
            if takes_effect or decision.keeps_its_answer:
                self._took_effect[decision.request] = decision
            return
        self.reach("repeat of a command that took effect")
        if name in ("AskToProbe", *_STARTS) and takes_effect:
            # A resend has the lease again, so a late copy of its end may end that.
            self._took_effect = {
                request: each
                for request, each in self._took_effect.items()
                if each is first or _lessee(each) != _lessee(first)
            }
        if name in _LEASES:
            return
        self.require(not takes_effect, 3, "{} took effect twice.", decision.command)
        decision.is_repeat = True
        is_keyless = name in ("Reserve", "Book") and decision.command.key is None
        # Nobody waits for a first try that was overtaken, and a token may have ended meanwhile.
        is_heard = decision.is_resent and not getattr(decision.error, "bad_token", False)
        if is_heard and is_keyless and not decision.caller.token:
            self.require(not decision.error, 3, "It was granted, and then {!r}.", decision.error)
        # A spool's line may go out with an admin's token, and again with the agent's own.
        may_lack_rights = decision.caller.token != first.caller.token
        is_heard &= not (may_lack_rights and isinstance(decision.error, Forbidden))
        if is_heard and not (name in _READ_AFRESH or is_keyless):
            answers = first.answer, decision.error or decision.answer
            self.require(answers[0] == answers[1], 3, "It answered {!r}, then {!r}.", *answers)

    def _check_somebody_waits(self, decision):
        """A request may take effect only until its caller has heard how it was decided."""
        job = self._callers_jobs[decision.request]
        # An expired token can leave no receipt, and is valid again if the clock jumps back.
        was_not_decided = isinstance(job.error, Unavailable) or getattr(job.error, "bad_token", 0)
        has_heard = job.finished and not was_not_decided
        is_late = has_heard or self._requests[job] != decision.request
        self.require(not is_late, 8, "{} took effect after its answer.", decision.command)

    def committed(self, decisions, events):
        emitted = [event for decision in decisions for event in decision.events]
        self.require(emitted == events, 9, "The journal got {}, not {}.", events, emitted)

    def raised(self, call, error):
        if isinstance(error, Cancelled):
            self._cancelled.append(call)
        elif not isinstance(error, EarmarkError | NotDone | TimeoutError):
            self.world.scheduler.fail(error)
        elif isinstance(error, Unavailable):
            self.reach("Unavailable")
            if isinstance(error.__cause__, OSError):
                return  # The local disk is full.
            self.check_cause(error)
            start, now = call.started - _AFTERMATH_SECONDS, self.world.scheduler.now
            has_cause = self.world.faults.was_troubled(start, now)
            if "longer lease" in str(error):
                has_cause |= outlasted_its_lease(call, now)
            self.require(has_cause, 4, "With the store in order, a call raised: {}", error)

    def check_cause(self, outage):
        is_sound = not isinstance(outage.__cause__, IntegrityError)
        self.require(is_sound, "Constraints", "The store refused a write: {}", outage.__cause__)
        if outage.__cause__:
            self.world.scheduler.fail(outage)

    def ended(self, call):
        for job in call.jobs:
            decisions = self._decisions[self._requests[job]]
            if job.finished and call.process.role == "remote":
                self.checker.wire.check_heard(job, decisions)
            elif job.finished and job.error is None:
                is_stored = any(d.error is None and d.answer is job.answer for d in decisions)
                self.require(is_stored, 2, "The answer to {} was never committed.", job.command)
        if call.error is None and call.jobs:
            last = call.jobs[-1]
            may_wait = type(last.command).__name__ in _MAY_GO_UNANSWERED
            is_answered = last.finished and not isinstance(last.error, Unavailable)
            self.require(is_answered or may_wait, 4, "{} got no answer.", last.command)

    def submitted(self, job, request):
        self._requests[job] = request
        self._callers_jobs.setdefault(request, job)
        self._given_back.add(_ended_by(job.command))

    def started_afresh(self, job, request):
        """Under its new id it may get a lease that has ended again, and nothing else."""
        self.reach("request that was used up")
        if first := self._took_effect.get(self._requests[job]):
            self._took_effect[request] = first
        self.submitted(job, request)

    def drop_tracebacks(self):
        for job in self._requests:
            if job.error:
                job.error.__traceback__ = None

    def at_the_end(self, em):
        for call in self._cancelled:
            if not call.jobs or call.was_repeated or call.process.is_dead:
                continue
            job = call.jobs[-1]
            faults, around = self.world.faults, (call.started, call.ended + _AFTERMATH_SECONDS)
            if job.error and faults.was_troubled(*around, clock=False):
                continue  # No answer came.
            if type(job.command).__name__ in _LEASES and faults.was_troubled(*around):
                continue  # The lease may have run out before it could be confirmed.
            for decision in self._decisions[self._requests[job]][-1:]:
                if grant := _granted_by(decision):
                    self.reach("grant to a cancelled call")
                    self.require(grant in self._given_back, 8, "Nobody gave back {}.", grant)


def outlasted_its_lease(call, now):
    """A client gives up after six answers, each later than a third of the lease: two leases."""
    terms = (getattr(job.command, "terms", job.command) for job in call.jobs)
    leases = [each.lease / 1_000_000 for each in terms if hasattr(each, "lease")]
    return bool(leases) and now - call.started > 2 * max(leases)


def _lessee(decision):
    command = decision.command
    match type(command).__name__:
        case "StartEffect" | "StartToolCall":
            return command.runner or decision.request
        case "EndRun":
            return command.run.request
    return getattr(command, "prober", None)


def _granted_by(decision):
    answer = decision.answer
    match answer and type(decision.command).__name__:
        case "Reserve" if answer.state == "held":
            return "hold", answer.id, answer.attempt
        case "Delegate" if not answer.replayed:
            return "delegation", answer.id
        case "ReserveMetered" if not answer.replayed:
            return "metered", answer.id, answer.attempt
        case "Take" | "TakeAny":
            return "claim", answer.name, answer.fence
        case "StartEffect" | "StartToolCall" if answer.run:
            return "run", answer.run.request
        case "Borrow":
            return "loan", answer.id
    return None


def _ended_by(command):
    match type(command).__name__:
        case "Release":
            return "hold", command.id, command.attempt
        case "CloseDelegation":
            return "delegation", command.id
        case "ConfirmStop" | "AskToStop":
            return "metered", command.id, command.attempt
        case "EndClaim":
            return "claim", command.proof.name, command.proof.fence
        case "EndRun":
            return "run", command.run.request
        case "ReturnLoan":
            return "loan", command.id
    return None
