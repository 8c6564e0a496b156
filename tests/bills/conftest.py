import pytest

from earmark.testing import ScratchLedger
from tests.support.bills import Files, march


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


def _with_budgets(ledger):
    ledger.clock.set(march(20))
    client = ledger.connect("lead")
    client.envelopes.set("p", cap=1000, period="month")
    client.envelopes.set("p/cloud", period="month")
    return client


@pytest.fixture
def lead(ledger):
    """On each store, on 20 March 2030. It must leave the audit clean."""
    client = _with_budgets(ledger)
    yield client
    assert client.audit().problems == []


@pytest.fixture
def reader(ledger_files, tmp_path):
    """The same on SQLite alone, for what depends only on the files."""
    with ScratchLedger(ledger_files.write(tmp_path / "reader.db")) as ledger:
        yield _with_budgets(ledger)
