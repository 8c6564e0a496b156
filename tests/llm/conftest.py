from contextlib import closing

import pytest

from earmark._llm import meter
from tests.llm.callers import APIS, Caller
from tests.support.awaited import Loop
from tests.support.fake_provider import PRICES, FakeProvider
from tests.support.stores import ledger_on_sqlite_unless_asked  # noqa: F401


@pytest.fixture
def provider():
    with FakeProvider() as running:
        yield running


@pytest.fixture
def em(ledger):
    client = ledger.connect("agent-a")
    client.envelopes.set("research", cap="100")
    yield client
    assert client.audit().problems == []


@pytest.fixture
def loop():
    with closing(Loop()) as running:
        yield running


@pytest.fixture(params=["sync", "async"])
def callers(request, provider, em, loop):
    """Makes a metered client for an API, and a blocking way to call it."""

    def make(api, envelope="research", *, sdk_options=None, prices=PRICES, **options):
        connect = provider.anthropic if api == "messages" else provider.openai
        sdk = connect(is_async=request.param == "async", **sdk_options or {"max_retries": 0})
        return Caller(api, meter(sdk, em, envelope, prices=prices, **options), loop)

    return make


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    for name in ("TRACING", "TRACING_V2"):
        monkeypatch.setenv(f"LANGSMITH_{name}", "false")
        monkeypatch.setenv(f"LANGCHAIN_{name}", "false")
