"""Each drill passes on a sound deployment, and fails once its control is broken."""

import json
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

import earmark
from earmark._budgets import holds, settling
from earmark._effects import starting
from earmark._features.maintenance.copying import tables
from earmark._features.maintenance.drills import DropScratch
from earmark._features.usage_tables.capturing import Capture
from earmark._records import rules as records
from tests.support.ledgers import run_sql
from tests.support.postgres import Postgres
from tests.support.servers import serving
from tests.support.stores import on_postgres, on_sqlite
from tests.support.web_mocks import KeyProvider, Receiver

pytestmark = [pytest.mark.integration, pytest.mark.on_disk]


@pytest.fixture
def ledger(url, monkeypatch):
    """With the real clock, as leases must run out."""
    monkeypatch.setenv("EARMARK_URL", url)
    monkeypatch.setenv("EARMARK_ACTOR", "operator")
    with earmark.connect() as em:
        em.envelopes.set("real", cap=5)
        yield SimpleNamespace(url=url, em=em)


@pytest.fixture
def served(ledger, monkeypatch):
    monkeypatch.setattr("earmark._http.app._SWEEP_SECONDS", 0.1)
    with serving(ledger.url, sweeps=True) as server:
        monkeypatch.setenv("EARMARK_URL", server.url)
        monkeypatch.setenv("EARMARK_TOKEN", server.token)
        yield server


@pytest.fixture
def provider():
    with KeyProvider() as site:
        yield site


@pytest.fixture
def receiver():
    with Receiver() as site:
        yield site


def take_in_nothing(em):
    now = em._link.engine.store_time()
    em._link.run(em._send(Capture("usage", caught_up_at=now)))


def outcomes(cli, *options):
    status, out, _ = cli.run("drill", "--json", *options)
    found = {line["name"]: line["outcome"] for line in json.loads(out)["drills"]}
    assert status == ("failed" in found.values())
    return found


def failures(cli, *options):
    return [name for name, outcome in outcomes(cli, *options).items() if outcome == "failed"]


def test_a_sound_deployment_proves_all_and_nothing_is_left(cli, ledger, served, provider, receiver):
    em = ledger.em
    em.webhooks.set("pager", receiver.url)
    em.credentials.put("mailer", provider.issue(), probe_url=provider.url)
    em.sources.set("usage", "real", mode="adds", max_age="1h")
    take_in_nothing(em)
    em.metered.reap({"vm": lambda hold: True})
    before = em.status("real")

    found = outcomes(cli)

    assert (len(found), set(found.values())) == (11, {"proved"})
    assert (em.status("real").available, em.audit().problems) == (before.available, [])
    left = {name: run_sql(ledger.url, f"SELECT * FROM {name}") for name in tables()}
    assert [name for name, rows in left.items() if "earmark-drill" in str(rows)] == ["receipts"]


@on_sqlite
def test_what_is_not_set_up_is_not_tested_and_says_why(cli):
    lines = cli("drill").splitlines()

    assert "not tested  token-scope: Tokens count only at a server. Pass its --url." in lines
    assert lines[-1] == "5 proved, 0 failed, 6 not tested."


def admit_all(monkeypatch):
    monkeypatch.setattr(holds, "admit", lambda tx, place, payer, amount, *_, **__: amount)


def run_for_everybody(monkeypatch):
    def start(command, tx):
        return starting._run(tx, command, starting.locked_effect(tx, command.key))

    monkeypatch.setattr(starting.StartEffect.operation, "rule", start)


def ignore_versions(monkeypatch):
    monkeypatch.setattr(
        records, "check_version", lambda tx, name, _: tx.get(records.RecordRow, name)
    )


def ignore_fences(monkeypatch):
    def write(command, tx):
        return records.write_record(replace(command, claim=None), tx)

    monkeypatch.setattr(records.WriteRecord.operation, "rule", write)


def allow_refunds(monkeypatch):
    monkeypatch.setattr(settling.Book.operation, "guard", lambda *_: None)


@on_sqlite
@pytest.mark.parametrize(
    ("name", "sabotage"),
    [
        ("overspend", admit_all),
        ("duplicate", run_for_everybody),
        ("stale-write", ignore_versions),
        ("old-fence", ignore_fences),
        ("token-scope", allow_refunds),
    ],
)
@pytest.mark.slow
def test_a_server_without_a_control_fails_its_drill(cli, served, monkeypatch, name, sabotage):
    sabotage(monkeypatch)

    assert failures(cli) == [name]


@on_sqlite
@pytest.mark.slow
def test_what_is_set_up_but_does_nothing_fails(cli, ledger, provider, monkeypatch):
    em = ledger.em
    em.webhooks.set("pager", provider.url)
    em.credentials.put("mailer", "expired", probe_url=provider.url)
    em.metered.reserve("real", 1, "1h", reaper="vm")
    em.sources.set("usage", "real", mode="adds", max_age=0.1)
    take_in_nothing(em)
    with serving(ledger.url, sweeps=False) as server:
        monkeypatch.setenv("EARMARK_TOKEN", server.token)

        found = failures(cli, "--url", server.url, "--wait", "2s")

    assert found == ["alert pager", "credential mailer", "sweeper", "reaper vm", "source usage"]


@on_sqlite
def test_a_file_on_a_network_file_system_fails(cli, tmp_path, monkeypatch):
    mounts = [("/", "ext4"), (str(tmp_path), "nfs4")]
    listed = [SimpleNamespace(mountpoint=at, fstype=kind, opts="rw") for at, kind in mounts]
    monkeypatch.setattr("psutil.disk_partitions", lambda everything: listed)

    assert failures(cli) == ["durability"]


@on_sqlite
@pytest.mark.slow
def test_a_database_without_fsync_fails(cli):
    with Postgres(fsync="off") as own, own.database() as url:
        assert failures(cli, "--url", url) == ["durability"]


@on_postgres
def test_an_unlogged_table_fails(cli, ledger):
    run_sql(ledger.url, "ALTER TABLE holds SET UNLOGGED")

    assert failures(cli) == ["durability"]


@on_sqlite
def test_under_a_freeze_nothing_is_proved_or_failed_that_needs_a_grant(cli, ledger):
    ledger.em.freeze("*")

    found = outcomes(cli)

    assert [name for name, outcome in found.items() if outcome != "not_tested"] == ["durability"]


@on_sqlite
def test_an_abandoned_namespace_is_removed_and_no_other_can_be(cli, ledger):
    em = ledger.em
    em.envelopes.set("earmark-drill-1700000000-0123abcd")

    assert failures(cli) == []

    assert [each.path for each in em.envelopes.list()] == ["real"]
    with pytest.raises(earmark.Invalid, match="Only a drill's"):
        em._link.run(em._send(DropScratch("real")))
