"""Lends connections to a store."""

import threading
from collections.abc import Callable
from typing import TypeVar

from earmark._engine.forks import watch_forks
from earmark._stores.base import Connection, Interrupted, Store

T = TypeVar("T")

_MAX_IDLE = 4


class Pool:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._idle: list[Connection] = []
        self._lent = 0
        self._forking = self._closed = False
        self._state = threading.Condition(threading.Lock())
        watch_forks(self)

    def use(self, work: Callable[[Connection], T], deadline: float) -> T:
        """Run `work`, which must end its transaction. If it raises, its connection is closed."""
        with self._state:
            while self._forking:
                self._state.wait()
            self._lent += 1
            connection = self._idle.pop() if self._idle else None
        spare: list[Connection] = []
        try:
            connection = connection or self._store.connect(deadline)
            spare.append(connection)
            result = work(connection)
            with self._state:
                if len(self._idle) < _MAX_IDLE and not self._closed:
                    self._idle.append(spare.pop())
            return result
        except Interrupted:
            self._close_idle()  # What cut this one has likely cut them all.
            raise
        finally:
            for each in spare:
                each.close()
            with self._state:
                self._lent -= 1
                if self._forking:
                    self._state.notify_all()

    def close(self) -> None:
        self._closed = True
        self._close_idle()

    def before_fork(self) -> None:
        # No connection may be open across a fork. A child's SQLite would believe that it holds
        # the parent's file locks, and its copy of a socket would keep a dead parent's locks.
        with self._state:
            self._forking = True
            self._state.wait_for(lambda: self._lent == 0)
        self._close_idle()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._state = threading.Condition(threading.Lock())
        with self._state:
            self._forking = False
            self._state.notify_all()

    def _close_idle(self) -> None:
        with self._state:
            idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    def __del__(self) -> None:
        for connection in self._idle:
            connection.close()
