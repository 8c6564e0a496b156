"""Notes what the engine decides, so that the checker learns of answers that nobody hears."""

from greenlet import getcurrent

from earmark import EarmarkError, Unavailable
from earmark._core.client.remote.transport import Remote
from earmark._core.engine.batch import Batch
from earmark._core.engine.engine import Engine
from earmark._core.engine.jobs import Job
from earmark._core.engine.receipts import Receipt
from earmark._core.engine.transaction import Transaction, Workspace
from earmark._core.rows import UsedUp
from earmark._features.cards.rows import CardRow


class Decision:
    """A command or a query with its outcome. The store adds `now` if the transaction commits."""

    is_repeat = is_resent = is_overtaken = keeps_its_answer = False
    events = ()
    deleted = ()
    """The keys of the rows that it removed."""
    steps = ()
    """For each chore and the rule: how many events it has, and its draws on credits by period."""

    def __init__(self, command, caller, answer, error, request=None):
        self.command, self.caller, self.answer, self.error = command, caller, answer, error
        self.request, self.process = request, getcurrent().process


class WitnessedTransaction(Transaction):
    """A batch loads rows on a guess. Only those that a rule asks for need a lock.

    Nor does the evidence for padding: a reserve that misses a commit under way comes before it.
    Nor a reservation in a tree that its card has left, of which only the envelope is looked at.
    Nor old statistics, which anybody may clear. Nor an overdue delegation that a carry-over passes.
    """

    def scan(self, scan):
        before = len(self._space.read)
        rows = super().scan(scan)
        if scan.sql_name in ("latest_settled", "old_presence", "old_friction"):
            del self._space.read[before:]
        elif scan.sql_name == "delegations_counted_before":
            self._space.read[before:] = [type(row).key_of(row) for row in rows]
        elif scan.sql_name == "waiting_reservations":
            tree = self.need(CardRow, scan.card).envelope.partition("/")[0]
            read = self._space.read
            read[before:] = [
                key for key in read[before:] if getattr(self._rows.get(key), "root", tree) == tree
            ]
        return rows

    def get(self, kind, *key):
        if (row := super().get(kind, *key)) is not None and kind.table != "track_records":
            self._space.read.append((kind, *key))
        return row

    def existing(self, keys):
        rows = super().existing(keys)
        self._space.read += [type(row).key_of(row) for row in rows]
        return rows


class WitnessedWorkspace(Workspace):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.start_notes()

    def start_notes(self):
        self.read, self.steps, self.deleted, self.emitted = [], [], [], []
        self.keeps_its_answer = False

    def keep(self, tx):
        super().keep(tx)
        draws = {key[1:]: row for key, row in tx.written.items() if key[0].table == "credit_draws"}
        self.steps.append((len(tx.events), draws))
        self.emitted += tx.events  # Its own `events` start afresh with each part that is written.
        self.deleted += [key for key, row in tx.written.items() if row is None]
        receipt = tx.written.get((Receipt, tx.request_id))
        self.keeps_its_answer |= bool(receipt and receipt.answer)


class WitnessedBatch(Batch):
    def __init__(self, world, *arguments):
        super().__init__(*arguments)
        self._world = world

    def run(self, connection, **options):
        """A caller whose request was repeated stands for a server's client, and acts like one."""
        header, calls = super().run(connection, **options), self._world.checker.calls
        for job, _ in self._jobs[: self._reached]:
            if isinstance(job.error, UsedUp) and job in calls.repeated:
                job.start_afresh()
                calls.started_afresh(job, job.request_id)
                self.put_off.append(job)
        return header

    def _decide(self, space, job, habit):
        space.start_notes()
        has_its_locks = super()._decide(space, job, habit)
        if has_its_locks:
            command = None if job in self.put_off else job.command
            answer = None if job.error or command is None else job.answer
            decision = Decision(command, job.caller, answer, job.error, job.request_id)
            decision.is_resent, decision.steps = job.resent, space.steps
            decision.events, decision.deleted = space.emitted, space.deleted
            decision.keeps_its_answer = space.keeps_its_answer
            receipt = space.rows.get((Receipt, job.request_id))
            decision.is_overtaken = bool(receipt) and not (job.resent or receipt.answer)
            transaction = space.connection.transaction
            transaction.decisions.append(decision)
            if job.error is None:
                transaction.read.update(dict.fromkeys(space.read))
        return has_its_locks


class WitnessedEngine(Engine):
    def __init__(self, world, store, timeout):
        super().__init__(store, timeout)
        self._world = world

    def submit(self, job, **options):
        world, call = self._world, getcurrent().call
        world.checker.calls.submitted(job, job.request_id)
        if call is not None and not job.resent:
            call.jobs.append(job)
            if world.faults.strikes("repeated request"):
                # As when a client gives up on one server, which still has the request, for another.
                first_copy = Job(job.command, job.caller, job.request_id)
                world.dice.choice(world.processes).serve(first_copy)
                world.checker.calls.repeated.add(job)
                job.resent = call.was_repeated = True
                job.may_be_overtaken = job.command.must_not_come_late()
                first_copy.may_be_overtaken = job.may_be_overtaken
        super().submit(job, **options)

    def query(self, query, caller):
        """No time passes between a snapshot and its answer, so the checker sees the same state."""
        try:
            answer = super().query(query, caller)
        except Unavailable:
            raise
        except EarmarkError as error:
            self._world.decided([Decision(query, caller, None, error)], self._world.clock.now)
            raise
        self._world.decided([Decision(query, caller, answer, None)], self._world.clock.now)
        return answer


class WitnessedRemote(Remote):
    def __init__(self, world, url, token, timeout):
        super().__init__(url, token, timeout)
        self._world, process = world, getcurrent().process
        self._channel._process = {"host": process.machine, "pid": process.pid}

    def submit(self, job, **options):
        checker, call, request = self._world.checker, getcurrent().call, self.request_id_of(job)
        checker.calls.submitted(job, request)
        checker.wire.sent(request, job)
        if call is not None and not job.resent:
            call.jobs.append(job)
        super().submit(job, **options)

    def _take(self, job, answer):
        is_final = super()._take(job, answer)
        if answer.used_up:
            checker, request = self._world.checker, self.request_id_of(job)
            checker.calls.started_afresh(job, request)
            checker.wire.sent(request, job)
        return is_final
