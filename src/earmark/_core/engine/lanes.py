"""A queue of jobs that runs one batch at a time.

Ctrl-C can strike the caller's thread between any two calls, so each hand-over here can be
repeated, and is repeated on the way out.
"""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

from earmark._core.engine.backlog import Backlog
from earmark._core.engine.jobs import Job
from earmark._core.engine.shares import is_over

ANY_TREE = ""
"""For a job that doesn't say which tree it is about."""

Line: TypeAlias = tuple[Hashable, str]
"""A party and a tree. The jobs of one line keep their order."""

MAX_BATCH = 256
_LINGER_SECONDS = 2


class _Party:
    __slots__ = ("trees", "waiting")

    def __init__(self, tree: str, job: Job[Any]) -> None:
        self.trees, self.waiting = OrderedDict({tree: deque([job])}), 1


class FairQueue:
    """Ctrl-C can strike inside `add`. That leaves no line empty, but a count may be one short."""

    def __init__(self) -> None:
        self._parties: OrderedDict[Hashable, _Party] = OrderedDict()
        self._waiting = 0

    def __bool__(self) -> bool:
        return bool(self._parties)

    def __len__(self) -> int:
        return self._waiting

    def waiting_of(self, party: Hashable) -> int:
        found = self._parties.get(party)
        return found.waiting if found else 0

    def add(self, job: Job[Any], line: Line) -> None:
        name, tree = line
        if (party := self._parties.get(name)) is None:
            self._parties[name] = _Party(tree, job)
        else:
            # A job of unknown tree may record spend in this one's, so it is not overtaken.
            if jobs := party.trees.get(ANY_TREE) or party.trees.get(tree):
                jobs.append(job)
            else:
                party.trees[tree] = deque([job])
            party.waiting += 1
        self._waiting += 1

    def take(self, most: int) -> dict[Job[Any], Line]:
        taken: dict[Job[Any], Line] = {}
        while self._parties and len(taken) < most:
            name, party = next(iter(self._parties.items()))
            tree, jobs = next(iter(party.trees.items()))
            taken[jobs.popleft()] = name, tree
            party.waiting -= 1
            self._waiting = max(0, self._waiting - 1)
            _move_on(party.trees, tree, has_more=bool(jobs))
            _move_on(self._parties, name, has_more=bool(party.trees))
        return taken

    def put_back(self, taken: dict[Job[Any], Line]) -> None:
        """They come first again, in the same order."""
        for job, (name, tree) in reversed(taken.items()):
            if party := self._parties.get(name):
                party.trees.setdefault(tree, deque()).appendleft(job)
                party.trees.move_to_end(tree, last=False)
                party.waiting += 1
            else:
                self._parties[name] = _Party(tree, job)
            self._parties.move_to_end(name, last=False)
            self._waiting += 1


def _move_on(turns: OrderedDict[Any, Any], key: Hashable, *, has_more: bool) -> None:
    if has_more:
        turns.move_to_end(key)
    else:
        del turns[key]


class Lane:
    def __init__(
        self,
        run: Callable[[list[Job[Any]], "Lane"], None],
        line_of: Callable[[Job[Any]], Line] = lambda job: (None, ANY_TREE),
        *,
        waits_for_locks: bool,
        batch_size: int = MAX_BATCH,
    ) -> None:
        self.waits_for_locks = waits_for_locks
        """Whether its batches wait for a lock until their deadline."""
        self.backlog = Backlog()
        self._run, self._line_of, self._batch_size = run, line_of, batch_size
        self._jobs = FairQueue()
        self._running: dict[Job[Any], Line] = {}
        self._lock = threading.Lock()
        self._called = threading.Condition(self._lock)
        self._idle = threading.Condition(self._lock)
        self._worker: threading.Thread | None = None
        self._workers_turn = False
        self._callers_own: Job[Any] | None = None

    def __len__(self) -> int:
        return len(self._jobs)

    @property
    def busy(self) -> bool:
        return self._workers_turn or self._callers_own is not None

    def is_full_for(self, job: Job[Any], most: int) -> bool:
        if (total := len(self._jobs)) < most:
            return False
        return is_over(most, total + 1, self._jobs.waiting_of(self._line_of(job)[0]) + 1)

    def add(self, job: Job[Any], *, may_block: bool = False) -> None:
        """With `may_block`, a caller that finds the lane free runs its own batch, with no hop."""
        try:
            with self._lock:
                if self._workers_turn or self._callers_own:
                    self._jobs.add(job, self._line_of(job))
                    job.queued = True
                    return
                if may_block:
                    self._callers_own = job
                else:
                    self._jobs.add(job, self._line_of(job))
                    job.queued = True
            if may_block:
                self._run([job], self)
            self._hand_over(job)
        except BaseException:
            self._hand_over(job)
            raise

    def put_back(self, jobs: list[Job[Any]]) -> None:
        """The end of the batch that is running, which it had no time for."""
        with self._lock:
            self._jobs.put_back({job: self._running[job] for job in jobs})

    def drain(self) -> None:
        with self._lock:
            self._idle.wait_for(lambda: not self.busy)

    def _hand_over(self, job: Job[Any]) -> None:
        with self._lock:
            if self._callers_own is job:
                self._callers_own = None
            if self.busy:
                return
            if not self._jobs:
                self._idle.notify_all()
                return
            if self._worker is None or self._worker.ident is None:
                self._worker = threading.Thread(
                    target=self._work, name="earmark-engine", daemon=True
                )
                self._worker.start()
            self._called.notify_all()
            self._workers_turn = True

    def _work(self) -> None:
        while batch := self._next_batch():
            self.backlog.make_time(batch)
            self._run(batch, self)
            self._running = {}

    def _next_batch(self) -> list[Job[Any]]:
        with self._lock:
            if self._worker is not threading.current_thread():
                return []  # Its start was interrupted, and another took its place.
            if not self._jobs:
                self._workers_turn = False
                self._idle.notify_all()
                if not self._called.wait_for(lambda: self._workers_turn, _LINGER_SECONDS):
                    self._worker = None
                    return []
            self._workers_turn = True
            self._running = self._jobs.take(self._batch_size)
            return list(self._running)
