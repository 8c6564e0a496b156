"""Every kind of connection, and the transaction stays the caller's."""

import asyncio
import inspect
from contextlib import closing

import pytest
import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from earmark import Invalid, Taken
from earmark.adapters.sqlalchemy import AsyncSharedTable, SharedTable
from tests.adapters.tables import a, b, engine_for, read, tickets


def scoped(engine):
    return orm.scoped_session(orm.sessionmaker(binds={tickets: engine}))


@pytest.mark.parametrize("opened", [sa.Engine.connect, orm.Session, scoped])
def test_the_caller_ends_the_transaction_and_a_refusal_does_not(engine, opened):
    with closing(opened(engine)) as db:
        for end, version in [(db.rollback, 1), (db.commit, 2)]:
            a.update(db, 1, {"state": "closed"}, expect=1, claim=a.claim(db, 1))
            with pytest.raises(Taken):
                b.claim(db, 1)
            end()
            with engine.connect() as other:
                assert read(other, 1).version == version


@pytest.mark.parametrize("opened", [lambda engine: engine.connect(), AsyncSession])
def test_the_same_calls_awaited(url, db, opened):
    shared = AsyncSharedTable(tickets, actor="agent-a")

    async def work():
        async with opened(engine_for(url, create_async_engine, "sqlite+aiosqlite")) as db:
            await shared.claim(db, 1)
            await db.rollback()
            claim = await shared.renew(db, await shared.claim_any(db))
            with pytest.raises(Taken):
                await shared.claim(db, 1)
            await shared.update(db, 1, {"state": "closed"}, expect=claim.row, claim=claim)
            await shared.done(db, claim)
            assert await shared.reopen(db, 1)
            await shared.release(db, await shared.claim(db, 1))
            await db.commit()

    asyncio.run(work())
    assert (read(db, 1).state, read(db, 1).fence) == ("closed", 2)


def test_both_classes_have_the_same_signatures():
    def methods(cls):
        return {n: inspect.signature(f) for n, f in vars(cls).items() if not n.startswith("_")}

    assert methods(SharedTable) == methods(AsyncSharedTable)


def test_a_mapped_class_and_its_pending_objects(engine):
    class Ticket:
        pass

    orm.registry().map_imperatively(Ticket, tickets)
    with orm.Session(engine) as session:
        session.add(Ticket(id=9))
        assert a.claim(session, 9).row.state == "open"
        session.add(Ticket(id=8))
        assert a.claim_any(session, Ticket.id > 3, order_by=Ticket.id).key == (8,)


def test_the_wrong_kind_of_connection(engine, db):
    with pytest.raises(Invalid, match="not 'Engine'"):
        a.claim(engine, 1)
    with pytest.raises(Invalid, match="not 'Connection'"):
        asyncio.run(AsyncSharedTable(tickets, actor="agent-a").claim(db, 1))
