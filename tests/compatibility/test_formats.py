"""What earlier releases stored opens whole, and goes on working."""

import gzip
import json
import shutil
from decimal import Decimal
from functools import partial
from types import SimpleNamespace

import psycopg
import pytest

import earmark
from earmark._cli.connecting import send
from earmark._core.stores.addresses import store_at
from earmark._core.stores.base import FORMAT
from earmark._core.values.secrets import digest_of
from earmark._core.values.times import DAY, parse_moment
from earmark._features.maintenance.copying import tables
from earmark._features.maintenance.pruning_plan import SHORTEST_AGE, prune
from tests.compatibility.formats import NOW, SAMPLES, VAULT_KEY, answer_to, migration_digests
from tests.support.ledgers import run_sql
from tests.support.stores import on_postgres

_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'earmark'"


def unpacked(folder, name):
    return gzip.decompress((folder / f"{name}.gz").read_bytes())


@pytest.fixture(params=range(1, FORMAT + 1), ids="format {}".format)
def sample(request, url, tmp_path, monkeypatch):
    folder = SAMPLES / str(request.param)
    monkeypatch.setenv("EARMARK_VAULT_KEY", VAULT_KEY)
    if url.startswith("postgresql"):
        with psycopg.connect(url) as db:
            db.execute(unpacked(folder, "postgres.sql"))
    else:
        (tmp_path / "ledger.db").write_bytes(unpacked(folder, "ledger.db"))
    with earmark.connect(url, actor="agent") as em:
        em._link.engine.rig(parse_moment(NOW, "now"), outage=False)
        yield SimpleNamespace(em=em, folder=folder, **json.loads(unpacked(folder, "known.json")))
        assert em.audit().problems == []


def as_far_as_known(now, then):
    """A later release may add fields."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: as_far_as_known(now[name], then[name]) for name in now if name in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_far_as_known, now, then))
    return now


def test_every_question_gets_the_answer_that_it_got_then(sample):
    assert len(sample.answers) > 40
    for operation, arguments, then in sample.answers:
        now = answer_to(sample.em, operation, arguments)
        assert as_far_as_known(now, then) == then, operation


def test_keys_secrets_and_tokens_still_work(sample):
    em = sample.em
    assert em.reserve("kept", "7.000000000001", key="open").replayed
    assert em.act("kept:mail", lambda act: "again") == {"sent": True}
    assert em.records.put("kept/record", 2, expect=1).version == 2
    with em.credential("kept/key") as credential:
        assert credential.secret == "not-a-real-key"
    with pytest.raises(earmark.Taken):
        em.claim("kept/done")
    worker = earmark.Client(em._link.under_token(digest_of(sample.token)), "worker")
    worker.reserve("kept/worker", 46).commit(46)
    assert em.status("kept/worker").available == 0


def test_a_webhook_from_before_groups_still_gets_each_alert(sample):
    [hook] = [each for each in sample.em.webhooks.list() if each.name == "kept/hook"]
    assert hook.each == (sample.folder.name == "1")


def test_spend_that_waited_in_the_spool_arrives(sample):
    before = sample.em.status("kept").spent
    shutil.copytree(sample.folder / "spool", sample.em._link.spool.folder)
    sample.em.sweep()
    assert sample.em.status("kept").spent - before == Decimal("3.5")


def test_pruning_removes_what_has_ended_and_keeps_totals_and_fences(sample, url):
    em = sample.em
    em.webhooks.remove("kept/hook")
    for ages in (1, 2):  # The sweep's own events must grow old too.
        em._link.engine.rig(parse_moment(NOW, "now") + ages * (SHORTEST_AGE + DAY), outage=False)
        em.sweep()

    def totals():
        paths = (each.path for each in em.envelopes.list())
        return [em.report(path, period="all", by="envelope") for path in paths]

    before = totals()
    gone = prune(store_at(url), partial(send, em), SHORTEST_AGE, None, force=False)

    assert all((gone.holds, gone.delegations, gone.requests, gone.claims, gone.facts))
    assert totals() == before
    assert em.claim("old").fence > 3


@on_postgres
def test_a_users_views_stay_right_or_stop_the_upgrade(url):
    with psycopg.connect(url) as db:
        db.execute(unpacked(SAMPLES / "1", "postgres.sql"))
        for table in set(tables()) & {name for (name,) in db.execute(_TABLES)}:
            db.execute(f"CREATE VIEW public.my_{table} AS SELECT * FROM earmark.{table}")
    with pytest.raises(earmark.EarmarkError, match=r"counters: public\.my_counters\. Drop them"):
        earmark.connect(url, actor="agent")

    with psycopg.connect(url) as db:
        db.execute("DROP VIEW public.my_counters")
    with earmark.connect(url, actor="agent") as em:
        assert len(run_sql(url, "SELECT * FROM public.my_journal")) == len(em.journal(limit=None))


def test_the_latest_sample_has_rows_in_every_table(tmp_path):
    (file := tmp_path / "ledger.db").write_bytes(unpacked(SAMPLES / str(FORMAT), "ledger.db"))
    assert [name for name in tables() if not run_sql(str(file), f"SELECT 1 FROM {name}")] == []


def test_a_migration_never_changes_once_it_has_a_sample():
    known = json.loads(unpacked(SAMPLES / str(FORMAT), "known.json"))
    assert known["migrations"] == migration_digests()


def test_a_changed_table_has_a_migration(sample, url, tmp_path):
    earmark.connect(new := str(tmp_path / "new.db"), actor="agent").close()
    columns = """SELECT tables.name, columns.name FROM sqlite_master AS tables,
        pragma_table_info(tables.name) AS columns WHERE tables.type = 'table'"""
    on_postgres = """SELECT table_name, column_name FROM information_schema.columns
        WHERE table_schema = 'earmark'
            AND table_name NOT IN ('counters_written', 'counters_added')"""
    migrated = run_sql(url, on_postgres if url.startswith("postgresql") else columns)
    assert set(migrated) == set(run_sql(new, columns))
