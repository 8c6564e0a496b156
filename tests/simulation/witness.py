"""Notes what the engine decides, so that the checker learns of answers that nobody hears."""

from greenlet import getcurrent

from earmark import EarmarkError, Unavailable
from earmark._engine.batch import Batch
from earmark._engine.engine import Engine
from earmark._engine.jobs import Job
from earmark._engine.transaction import Transaction


class Decision:
    """A command or a query with its outcome. The store adds `now` if the transaction commits."""

    is_repeat = is_resent = False

    def __init__(self, command, caller, answer, error, request=None, events=()):
        self.command, self.caller, self.answer, self.error = command, caller, answer, error
        self.request, self.events = request, events


class WitnessedTransaction(Transaction):
    """A batch loads rows on a guess. Only those that a rule asks for need a lock.

    Nor does the evidence for padding: a reserve that misses a commit under way comes before it.
    """

    def scan(self, scan):
        before = len(self._space.read)
        rows = super().scan(scan)
        if scan.sql_name == "latest_settled":
            del self._space.read[before:]
        return rows

    def get(self, kind, *key):
        if (row := super().get(kind, *key)) is not None and kind.table != "track_records":
            self._space.read.append((kind, *key))
        return row

    def existing(self, keys):
        rows = super().existing(keys)
        self._space.read += [type(row).key_of(row) for row in rows]
        return rows


class WitnessedBatch(Batch):
    def _decide(self, space, job, habit):
        events, earlier, space.read = space.events, len(space.events), []
        has_its_locks = super()._decide(space, job, habit)
        new = events[earlier:] + ([] if space.events is events else space.events)
        if has_its_locks:
            command = None if job in self.put_off else job.command
            answer = None if job.error or command is None else job.answer
            decision = Decision(command, job.caller, answer, job.error, job.request_id, new)
            decision.is_resent = job.resent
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
        world.checker.calls.submitted(job)
        if call is not None and job.waker is None and not job.resent:
            call.jobs.append(job)
            if world.weather.strikes("repeated request"):
                # As when a client gives up on one server, which still has the request, for another.
                first_copy = Job(job.command, job.caller, job.request_id)
                world.dice.choice(world.processes).serve(first_copy)
                job.resent = call.was_repeated = True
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
