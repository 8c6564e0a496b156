import gc
import os
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import earmark
from earmark._core.client.reporter import Reporter
from earmark.testing import ScratchLedger
from tests.support.awaited import Awaited, Loop
from tests.support.ledgers import run_sql
from tests.support.postgres import Postgres, memory_folder
from tests.support.programs import Missing
from tests.support.recycling import LedgerFiles, Recycler
from tests.support.servers import serving

pytest_plugins = ["pytester", "tests.tiers", "tests.workers"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A missing program skips its tests, with the way to get it. CI must have them all."""
    may_skip = not os.environ.get("EARMARK_TESTS_NEED_ALL_PROGRAMS")
    if may_skip and call.excinfo and call.excinfo.errisinstance(Missing):
        reason = str(call.excinfo.value)
        call.excinfo = pytest.CallInfo.from_call(lambda: pytest.skip(reason), call.when).excinfo
    return (yield)


@pytest.fixture
def tmp_path(tmp_path, request):
    """In memory, so that commits don't wait. The slow tier and crashes get a real disk."""
    needs_disk = any(map(request.node.get_closest_marker, ["slow", "on_disk"]))
    if needs_disk or request.path.parent.name in ("failures", "races") or not memory_folder():
        yield tmp_path
        return
    with TemporaryDirectory(dir=memory_folder(), ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    """No test reaches the developer's own ledger or spool."""
    for name in [name for name in os.environ if name.startswith("EARMARK_")]:
        if not name.startswith("EARMARK_TESTS_"):
            monkeypatch.delenv(name)
    for name in ("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("EARMARK_SPOOL", str(tmp_path / "spool"))
    # Each HTTP client would parse all of the system's certificates, and no test leaves loopback.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "home"))


@pytest.fixture
def caplog(caplog):
    """Without the errors of async SDK clients that earlier tests left open.

    If a loop is running when such a client is collected, it closes itself there, and fails.
    """
    gc.collect()
    return caplog


@pytest.fixture
def no_reports(monkeypatch):
    """For tests that count or disturb a client's work, which reports would add to at any time."""
    monkeypatch.setattr(Reporter, "report", lambda *_, **__: None)


@pytest.fixture(scope="session")
def postgres():
    with Postgres(memory_folder()) as server:
        yield server


@pytest.fixture(scope="session")
def recycler(postgres):
    with closing(Recycler(postgres)) as opened:
        yield opened


@pytest.fixture(scope="session")
def ledger_files(tmp_path_factory):
    return LedgerFiles(tmp_path_factory.mktemp("template"))


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    """Where an empty ledger may be made, on each store. Its clock is the real one.

    If a fixture would make it before the test begins, it is there already.
    """
    is_made_first = not {"ledger", "lead"}.isdisjoint(request.fixturenames)
    if request.param == "sqlite":
        path = tmp_path / "ledger.db"
        yield request.getfixturevalue("ledger_files").write(path) if is_made_first else str(path)
    elif is_made_first:
        with request.getfixturevalue("recycler").empty_ledger() as unused:
            yield unused
    else:
        with request.getfixturevalue("postgres").database() as fresh:
            yield fresh


@pytest.fixture
def ledger(url):
    """A scratch ledger on each store, with a clock that stands still."""
    with ScratchLedger(url) as scratch:
        yield scratch


@pytest.fixture
def clock(ledger):
    return ledger.clock


@pytest.fixture
def server(ledger):
    """A server on the scratch ledger, whose journal is still empty."""
    with serving(ledger.url) as running:
        run_sql(ledger.url, "DELETE FROM journal")
        yield running


@pytest.fixture(params=["sync", "async", "http"])
def em(request, ledger):
    """Each client on each store, as agent-a. Whatever a test does must leave the audit clean.

    Through a server, the blocking client is tried on SQLite and the async one on PostgreSQL.
    """
    with closing(Loop()) as loop, ExitStack() as cleanup:
        url, token, is_async = ledger.url, None, request.param == "async"
        if request.param == "http":
            server = request.getfixturevalue("server")
            url, token, is_async = server.url, server.token, url.startswith("postgresql")
        if is_async:
            opening = earmark.aconnect(url, actor="agent-a", token=token)
            client = cleanup.enter_context(Awaited(loop.wait_for(opening), loop))
        else:
            client = cleanup.enter_context(earmark.connect(url, actor="agent-a", token=token))
        yield client
        assert client.audit().problems == []
