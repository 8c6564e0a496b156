"""The server's one way to its ledger. Whatever a caller asks for runs under the caller's token."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from hashlib import blake2b
from typing import Any, TypeVar

from earmark._client.async_driver import watch
from earmark._client.clients import AsyncClient
from earmark._client.link import Link
from earmark._engine.engine import MAX_READERS
from earmark._engine.jobs import Job
from earmark._engine.operations import SLOW
from earmark._rules.base import Caller, Command, Query
from earmark._server.quiet_log import QuietLog
from earmark.errors import Unavailable

T = TypeVar("T")

MAX_WAITING_QUERIES = 256
MAX_SLOW_QUERIES = 8


class Ledger:
    def __init__(self, link: Link, actor: str) -> None:
        self.link, self.own = link, link.caller(actor)
        link.reporter.stand_in = self.own
        self.client = AsyncClient(link, actor)
        """With all rights, for the server's own work."""
        # The real id stays here: with it, a caller could work out the ids of others' holds.
        self.mark = blake2b(link.engine.ledger_id.encode(), digest_size=8).hexdigest()
        # A report or an audit never takes the last of the read connections.
        self._quick = _Readers(MAX_READERS - 1, MAX_WAITING_QUERIES)
        self._slow = _Readers(1, MAX_SLOW_QUERIES)
        self._log = QuietLog(quiet_seconds=5)

    def client_for(self, caller: Caller) -> AsyncClient:
        if caller.token is None:
            raise ValueError("Without a token it would have all rights.")
        return AsyncClient(self.link.under_token(caller.token), caller.actor)

    def start(self, job: Job[Any], timeout: float | None = None) -> "asyncio.Future[None]":
        finished = watch(job)
        if self.link.spool.waiting:
            self.link.spool.send()
        self.link.engine.submit(job, may_block=False, timeout=timeout)
        return finished

    async def send(self, command: Command[T], caller: Caller | None = None) -> T:
        await self.start(job := Job(command, caller or self.own))
        return job.outcome()

    async def ask(self, query: Query[T], caller: Caller | None = None) -> T:
        readers = self._slow if type(query) in SLOW else self._quick
        if readers.waiting >= readers.most:
            raise Overloaded("Too many reads are waiting. Try again in a second.")
        readers.waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(
                readers.threads, self.link.engine.query, query, caller or self.own
            )
        finally:
            readers.waiting -= 1

    def for_callers(self, outage: Unavailable) -> Unavailable:
        """Where the store is, and what ails it, goes to the operator's log alone."""
        if isinstance(outage, Overloaded):
            return outage
        self._log.warn(str(outage))
        return Unavailable(
            "The server's store gave no answer, so nothing is permitted. Try again; the server's "
            "log has the cause."
        )

    def close(self) -> None:
        for readers in (self._quick, self._slow):
            readers.threads.shutdown(wait=False, cancel_futures=True)
        self.link.close()


class Overloaded(Unavailable):
    """A queue of the server's is full. Nothing was begun."""


class _Readers:
    def __init__(self, threads: int, most: int) -> None:
        self.threads = ThreadPoolExecutor(threads, "earmark-read")
        self.waiting, self.most = 0, most
