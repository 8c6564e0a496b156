"""Tables as users have them, and bad input."""

import subprocess
import sys
import uuid

import pytest
import sqlalchemy as sa

from earmark import Invalid, NotFound, Stale, Taken
from earmark.adapters.sqlalchemy import SharedTable, columns
from tests.adapters.tables import a, is_near, tickets
from tests.support.stores import on_postgres, on_sqlite

AWKWARD = "x'; DROP TABLE tickets; -- %s :name\n"


def table(*more, name="things", **options):
    key = sa.Column("id", sa.Integer, primary_key=True)
    return sa.Table(name, sa.MetaData(), key, *more, **options)


def filled(db, table, *rows):
    table.create(db)
    db.execute(sa.insert(table), rows)
    return table


def test_a_composite_key_with_awkward_names_and_values(db):
    shop = sa.Column("Shop Name", sa.Text, primary_key=True, key="shop")
    note = sa.Column("select", sa.Text, key="note")
    rows = [{"id": id, "shop": shop} for id in (1, 2) for shop in ("acme", AWKWARD)]
    lines = filled(db, table(shop, note, *columns(), name="order"), *rows)
    shared = SharedTable(lines, actor="o'agent")
    claim = shared.claim(db, (2, AWKWARD))
    with pytest.raises(Taken) as no:
        shared.claim(db, {"shop": AWKWARD, "id": 2})
    assert "\n" not in str(no.value)
    read = db.execute(sa.select(lines).where(lines.c.fence == 1)).one()
    assert shared.update(db, claim.key, {"note": AWKWARD}, expect=read, claim=claim)[2] == AWKWARD
    for before in (read, claim.row):
        with pytest.raises(Stale, match="o'agent changed 'note'"):
            shared.update(db, claim.key, {}, expect=before)
    others = {claim.key for claim in iter(lambda: shared.claim_any(db), None)}
    assert others == {(1, "acme"), (1, AWKWARD), (2, "acme")}


def test_a_uuid_key(db):
    id, key = uuid.uuid4(), sa.Column("id", sa.Uuid, primary_key=True)
    jobs = filled(db, sa.Table("jobs", sa.MetaData(), key, *columns(versions=False)), {"id": id})
    shared = SharedTable(jobs, actor="agent-a")
    shared.done(db, shared.claim_any(db))
    with pytest.raises(Taken, match=f"jobs/{id} was marked done"):
        shared.claim(db, id)
    with pytest.raises(Invalid, match="lacks the columns version, updated_by, updated_at"):
        shared.update(db, id, {}, expect=1)


def test_columns_that_were_there_before(db):
    names = {"version": "rev", "updated_at": "modified", "claimed_until": "locked_until"}
    old = table(
        sa.Column("rev", sa.Integer),
        sa.Column("modified", sa.DateTime, onupdate=sa.func.now()),
        sa.Column("locked_until", sa.DateTime),
        *columns(omit=names),
    )
    shared = SharedTable(filled(db, old, {"id": 1}), actor="agent-a", names=names)
    claim = shared.claim(db, 1, lease="1h")
    assert is_near(claim.expires_at, 3600)
    assert claim.row.modified is None
    assert shared.update(db, 1, {}, expect=claim.row, claim=claim).rev == 1
    with pytest.raises(Stale) as no:
        shared.update(db, 1, {}, expect=0)
    assert is_near(no.value.updated_at)


def test_a_reflected_table_and_the_actor_from_the_environment(db, monkeypatch):
    monkeypatch.setenv("EARMARK_ACTOR", "agent-c")
    shared = SharedTable(sa.Table("tickets", sa.MetaData(), autoload_with=db))
    assert shared.update(db, 1, {}, expect=1, claim=shared.claim(db, 1)).updated_by == "agent-c"


@on_postgres
def test_a_table_in_another_schema(db):
    db.execute(sa.schema.CreateSchema("shop"))
    shared = SharedTable(filled(db, table(*columns(), schema="shop"), {"id": 1}), actor="agent-a")
    assert shared.renew(db, shared.claim_any(db)).name == "shop.things/1"


def test_a_key_too_large_for_its_column_leaves_the_transaction_usable(db):
    with pytest.raises(NotFound):
        a.claim(db, 2**40)
    a.claim(db, 1)


@on_sqlite
def test_bad_input(db):
    claim, update = a.claim(db, 1), a.update
    keys = [None, True, 1.6, "1", 2**70, (), (1, 2), {"state": 1}, tickets.c.id, sa.text("id")]
    values = [None, {"nothing": 1}, {"id": 9}, {"version": 9}, {"claimed_until": None}]
    cases = {
        "key": [lambda key=key: a.claim(db, key) for key in keys],
        "values": [lambda v=v: update(db, 1, v, expect=1) for v in values],
        "expect": [lambda e=e: update(db, 1, {}, expect=e) for e in (None, True, -1, {"id": 1})],
        "where": [lambda w=w: a.claim_any(db, w) for w in ("id = 1", True)],
        "order_by": [lambda o=o: a.claim_any(db, order_by=o) for o in ("id desc", [1], None)],
        "lease": [lambda: a.claim(db, 2, lease=0), lambda: a.renew(db, claim, lease="soon")],
        "claim": [
            lambda: update(db, 2, {}, expect=1, claim=claim),
            lambda: a.release(db, None),
            lambda: SharedTable(table(*columns()), actor="agent-a").renew(db, claim),
        ],
        "actor": [lambda: SharedTable(tickets)],
        "omit": [lambda: columns(omit="version"), lambda: columns(omit=["nothing"])],
        "table": [
            lambda: SharedTable("tickets"),
            lambda: SharedTable(table()),
            lambda: SharedTable(sa.Table("keyless", sa.MetaData(), *columns())),
        ],
        "names": [
            lambda name=name: SharedTable(tickets, names={"version": name})
            for name in ("nothing", "state", "fence", "id")
        ],
    }
    for field, calls in cases.items():
        for call in calls:
            with pytest.raises(Invalid) as no:
                call()
            assert no.value.field == field


def test_without_sqlalchemy_the_import_names_the_extra():
    code = "import sys; sys.modules['sqlalchemy'] = None; import earmark.adapters.sqlalchemy"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'earmark[sqlalchemy]'" in done.stderr.splitlines()[-1]
