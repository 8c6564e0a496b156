"""The same calls for asyncio, through SQLAlchemy's own bridge."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Mapping
from functools import update_wrapper
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeAlias, TypeVar

import sqlalchemy as sa

from earmark._values.names import quoted
from earmark.adapters.sqlalchemy._rows import Database
from earmark.adapters.sqlalchemy._table import SharedTable
from earmark.errors import Invalid

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession, async_scoped_session

    AsyncDatabase: TypeAlias = AsyncConnection | AsyncSession | async_scoped_session[Any]

P = ParamSpec("P")
T = TypeVar("T")


def _awaited(
    call: Callable[Concatenate[SharedTable, Database, P], T],
) -> Callable[Concatenate[AsyncSharedTable, AsyncDatabase, P], Coroutine[Any, Any, T]]:
    async def method(self: AsyncSharedTable, db: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        from sqlalchemy.ext import asyncio  # It needs greenlet, which blocking programs don't.

        db = db() if isinstance(db, asyncio.async_scoped_session) else db
        if not isinstance(db, asyncio.AsyncConnection | asyncio.AsyncSession):
            raise Invalid(
                "Pass the AsyncConnection or AsyncSession of your transaction, "
                f"not {quoted(type(db).__name__)}.",
                field="db",
            )
        return await db.run_sync(lambda inner: call(self._blocking, inner, *args, **kwargs))

    update_wrapper(method, call)
    return method


class AsyncSharedTable:
    """A `SharedTable` whose calls take an `AsyncConnection` or `AsyncSession`, and are awaited."""

    def __init__(
        self, table: sa.Table, *, actor: str | None = None, names: Mapping[str, str] | None = None
    ) -> None:
        self._blocking = SharedTable(table, actor=actor, names=names)

    claim = _awaited(SharedTable.claim)
    claim_any = _awaited(SharedTable.claim_any)
    renew = _awaited(SharedTable.renew)
    release = _awaited(SharedTable.release)
    done = _awaited(SharedTable.done)
    reopen = _awaited(SharedTable.reopen)
    update = _awaited(SharedTable.update)
