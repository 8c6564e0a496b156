import gc
import os
from contextlib import ExitStack, closing

import pytest

import earmark
from earmark.testing import ScratchLedger
from tests.support.awaited import Awaited, Loop
from tests.support.ledgers import run_sql
from tests.support.postgres import Postgres, memory_folder
from tests.support.programs import Missing
from tests.support.recycling import Recycler
from tests.support.servers import serving

pytest_plugins = ["pytester"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A missing program skips its tests, with the way to get it. CI must have them all."""
    may_skip = not os.environ.get("EARMARK_TESTS_NEED_ALL_PROGRAMS")
    if may_skip and call.excinfo and call.excinfo.errisinstance(Missing):
        reason = str(call.excinfo.value)
        call.excinfo = pytest.CallInfo.from_call(lambda: pytest.skip(reason), call.when).excinfo
    return (yield)


def pytest_collection_finish():
    """Or each full collection would walk through every SDK that some test has imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    """No test reaches the developer's own ledger or spool."""
    for name in [name for name in os.environ if name.startswith("EARMARK_")]:
        if not name.startswith("EARMARK_TESTS_"):
            monkeypatch.delenv(name)
    for name in ("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("EARMARK_SPOOL", str(tmp_path / "spool"))


@pytest.fixture(scope="session")
def postgres():
    with Postgres(memory_folder()) as server:
        yield server


@pytest.fixture(scope="session")
def recycler(postgres):
    return Recycler(postgres)


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    """Where an empty ledger may be made, on each store. Its clock is the real one."""
    if request.param == "sqlite":
        yield str(tmp_path / "ledger.db")
    elif "ledger" in request.fixturenames:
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
