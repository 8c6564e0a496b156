"""What the drill can't know about a database's storage is neither proved nor failed."""

import json
import subprocess
from contextlib import contextmanager

import pytest

import earmark
from earmark._tools.drill import drills, maintenance
from tests.support.ledgers import run_sql
from tests.support.postgres import Postgres, memory_folder
from tests.support.programs import postgres_bin
from tests.support.waiting import until

pytestmark = pytest.mark.on_disk


@pytest.fixture
def verdict(cli, monkeypatch):
    monkeypatch.setattr(drills, "_DRILLS", {maintenance.durability: ("durability",)})

    def run(url):
        status, out, _ = cli.run("drill", "--json", "--url", url)
        [line] = json.loads(out)["drills"]
        return status, line["outcome"], line["detail"]

    return run


@contextmanager
def log_kept_elsewhere(server, folder):
    command = [postgres_bin() / "pg_receivewal", "--synchronous", "-D", folder, "-d", server.url()]
    with subprocess.Popen(command) as receiver:
        try:
            until(lambda: run_sql(server.url(), "SELECT 1 FROM pg_stat_replication"))
            yield
        finally:
            receiver.kill()


def test_fsync_off_is_not_judged_where_commits_wait_for_other_storage(verdict, tmp_path_factory):
    """A Neon server has these settings."""
    with (
        Postgres(memory_folder(), fsync="off", synchronous_standby_names="pg_receivewal") as server,
        log_kept_elsewhere(server, tmp_path_factory.mktemp("log")),
    ):
        earmark.connect(server.url(), actor="operator").close()

        status, outcome, detail = verdict(server.url())

        assert (status, outcome) == (0, "not_tested")
        assert "can't tell" in detail and "fsync is off" in detail
        run_sql(server.url(), "ALTER TABLE holds SET UNLOGGED")
        assert verdict(server.url())[:2] == (1, "failed")


def test_full_page_writes_off_is_not_judged(verdict):
    with Postgres(memory_folder(), full_page_writes="off") as server:
        earmark.connect(server.url(), actor="operator").close()

        status, outcome, detail = verdict(server.url())

    assert (status, outcome) == (0, "not_tested")
    assert "full_page_writes is off" in detail
