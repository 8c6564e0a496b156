"""A database that can't be used gets one clear line, which never gives the password away."""

import logging
import traceback

import psycopg
import pytest

import earmark
from tests.failures.messages import one_line
from tests.support.ledgers import run_sql
from tests.support.postgres import PASSWORD
from tests.support.stores import destroy_ledger, on_postgres

SECRET = "hunter2"
MALFORMED = [
    "postgresql://agent:{0}@{0}@127.0.0.1/db",
    "postgresql://agent:{0}/{0}@127.0.0.1/db",
    "postgresql://agent:12/{0}@127.0.0.1/db",
    "postgresql://agent:{0}%zz@127.0.0.1/db",
    "postgresql://agent:{0} {0}@127.0.0.1:port/db",
    "postgresql://agent:{0}@[::1/db",
    "postgresql://agent:{0}@127.0.0.1/db?no_such_option=1",
    "postgresql://agent:{0}",
    "postgresql:/agent:{0}@127.0.0.1/db",
    "postgresql//agent:{0}@127.0.0.1/db",
    "'postgresql://agent:{0}@127.0.0.1/db'",
    "postgersql://agent:{0}@127.0.0.1/db",
    "agent:{0}@127.0.0.1/db",
    "host=127.0.0.1 password={0}",
]


@pytest.fixture
def refusal_of(caplog, capfd):
    """Connects in vain, and looks for the password wherever it could have got to."""
    for logger in (None, "earmark", "psycopg"):
        caplog.set_level(logging.DEBUG, logger)

    def refusal(url, password, kind=earmark.Invalid):
        shown = []

        def connect():
            try:
                earmark.connect(url, actor="agent")
            except earmark.EarmarkError as error:
                shown.extend([repr(error), repr(vars(error)), *traceback.format_exception(error)])
                raise

        message = one_line(kind, connect)
        assert password not in "".join([message, *shown, caplog.text, *capfd.readouterr()])
        return message

    return refusal


def tables(url):
    return run_sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'earmark' ORDER BY 1")


@pytest.mark.parametrize("template", MALFORMED)
def test_a_malformed_url(refusal_of, template, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(psycopg, "connect", lambda **_: pytest.fail("It tried to connect."))

    assert "postgresql://USER:PASSWORD@HOST" in refusal_of(template.format(SECRET), SECRET)
    assert list(tmp_path.iterdir()) == []


@on_postgres
def test_a_wrong_password(url, refusal_of):
    message = refusal_of(url.replace(PASSWORD, SECRET), SECRET)

    assert "password authentication failed" in message
    assert tables(url) == []


def test_a_missing_database(postgres, refusal_of):
    assert 'database "typo" does not exist' in refusal_of(postgres.url("typo"), PASSWORD)
    assert run_sql(postgres.url(), "SELECT 1 FROM pg_database WHERE datname = 'typo'") == []


@on_postgres
def test_a_server_that_hangs_up(relay, refusal_of):
    relay.go_down()

    assert "gave no answer" in refusal_of(relay.url, PASSWORD, earmark.Unavailable)


@on_postgres
@pytest.mark.parametrize("names", [["orders"], ["holds", "journal", "ledger"]], ids="-".join)
def test_another_programs_schema(url, refusal_of, names):
    run_sql(url, "CREATE SCHEMA earmark")
    for name in names:
        run_sql(url, f"CREATE TABLE earmark.{name} (theirs integer)")

    assert "schema earmark" in refusal_of(url, PASSWORD)
    assert tables(url) == [(name,) for name in names]


@on_postgres
def test_a_role_that_may_not_create_the_schema(url, refusal_of):
    role = f"guest_{url.rpartition('/')[2]}"
    run_sql(url, f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")

    assert "Grant this role" in refusal_of(url.replace("agent:", f"{role}:"), PASSWORD)
    assert tables(url) == []


@on_postgres
def test_a_dropped_ledger_is_not_made_again(url):
    with earmark.connect(url, actor="agent") as em:
        em.envelopes.set("team", cap=10)
        destroy_ledger(url)

        for _ in range(2):  # On the open connection, then on a new one.
            assert "tables are gone" in one_line(earmark.Unavailable, em.reserve, "team", 1)
    assert tables(url) == []


@on_postgres
def test_a_working_client_shows_no_password(lead):
    lead.envelopes.set("team")
    handles = [lead, lead.envelopes, lead.reserve("team", 1), lead.delegate("team", "sub", 1)]

    assert PASSWORD not in repr([*handles, lead.journal()])
