"""Lends connections to a store."""

import threading
from collections.abc import Callable
from math import inf
from typing import TypeVar

from earmark._core.engine.forks import watch_forks
from earmark._core.stores.base import Blocked, Connection, Interrupted, Store

T = TypeVar("T")

_MAX_IDLE = 4


class Pool:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._idle: list[Connection] = []
        self._borrowers: set[int] = set()
        self._forking = self._closed = False
        self._new_locks()
        watch_forks(self)

    def use(self, work: Callable[[Connection], T], deadline: float) -> T:
        """Run `work`, which must end its transaction. A connection that failed is closed."""
        spare: list[Connection] = []
        borrower = threading.get_ident()
        try:
            with self._lock:
                while self._forking:
                    self._changed.wait()
                self._borrowers.add(borrower)
                connection = self._idle.pop() if self._idle else None
            connection = connection or self._store.connect(deadline)
            spare.append(connection)
            result = work(connection)
            self._give_back(spare, most=_MAX_IDLE)
            return result
        except Blocked:
            if spare and spare[0].holds_every_lock():
                # Closed, it would still keep a thread in the file's queue. The next wait uses that.
                spare[0].rollback()
                self._give_back(spare, most=inf)
            raise
        except Interrupted:
            self._close_idle()  # What cut this one has likely cut them all.
            raise
        finally:
            for each in spare:
                each.close()
            with self._lock:
                self._borrowers.discard(borrower)
                if self._forking:
                    self._changed.notify_all()

    def close(self) -> None:
        self._closed = True
        self._close_idle()

    def before_fork(self) -> None:
        # No connection may be open across a fork. A child's SQLite would believe that it holds
        # the parent's file locks, and its copy of a socket would keep a dead parent's locks.
        with self._lock:
            self._forking = True
            self._changed.wait_for(lambda: self._borrowers <= {threading.get_ident()})
        self._close_idle()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._new_locks()
        with self._lock:
            self._forking = False
            self._changed.notify_all()

    def _give_back(self, spare: list[Connection], most: float) -> None:
        with self._lock:
            if len(self._idle) < most and not self._closed:
                self._idle.append(spare.pop())

    def _new_locks(self) -> None:
        # Entered directly: Ctrl-C inside a Condition's own __enter__ would leave it taken.
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)

    def _close_idle(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    def __del__(self) -> None:
        for connection in self._idle:
            connection.close()
