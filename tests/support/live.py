"""Fixtures for tests that run on the real clock, beside other processes."""

from contextlib import closing

import pytest

import earmark
from tests.support.outbox import Outbox
from tests.support.processes import Processes
from tests.support.relay import Relay
from tests.support.waiting import WAIT_SECONDS


@pytest.fixture(autouse=True)
def long_timeout(private_home, monkeypatch):
    """A loaded machine must not pass for an outage. Tests of the deadline set their own."""
    monkeypatch.setenv("EARMARK_TIMEOUT", f"{WAIT_SECONDS}s")


@pytest.fixture
def lead(url):
    """A direct client. Whatever a test does must leave the audit clean."""
    with earmark.connect(url, actor="lead") as client:
        yield client
        assert client.audit().problems == []


@pytest.fixture
def processes():
    with closing(Processes()) as started:
        yield started


@pytest.fixture
def relay(url, no_reports):
    with closing(Relay(url)) as running:
        yield running


@pytest.fixture
def outbox(tmp_path):
    return Outbox(tmp_path / "outbox")
