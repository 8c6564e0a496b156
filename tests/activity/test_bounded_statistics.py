"""What agents report about themselves takes bounded room, and so does the list of them."""

from contextlib import closing

import pytest

from earmark._core import activity
from earmark._core.activity import FrictionCount, NoteActivity
from earmark._features.activity import actors
from tests.support.http_api import HttpApi
from tests.support.ledgers import run_sql


@pytest.fixture(autouse=True)
def few_rows(monkeypatch):
    monkeypatch.setattr(activity, "MAX_ROWS_OF_A_SENDER", 20)


def count(ledger, table, where):
    return run_sql(ledger.url, f"SELECT count(*) FROM {table} WHERE {where}")[0][0]


def test_only_the_newest_reports_are_kept(em, ledger, clock):
    def report(who, client, subject):
        tallies = tuple(FrictionCount(subject, "room", who.actor, None, 0, 0, 1) for _ in range(3))
        who._link.run(who._send(NoteActivity(client, (who.actor,), tallies, False)))

    report(ledger.connect("quiet"), "c", "its own")
    for number in range(30):
        clock.advance("1s")
        report(em, f"c{number}", f"tree-{number}")
    for table in ("friction", "presence"):
        assert 15 <= count(ledger, table, "actor = 'agent-a'") <= 20
        assert count(ledger, table, "actor = 'quiet'")
    subjects = {each.subject for each in em.contention().resources}
    assert {"its own", "tree-29"} <= subjects and "tree-0" not in subjects


def test_nothing_is_kept_of_what_a_drill_waited_for(em):
    subjects = ("earmark-drill-1901000000-0123abcd/race", "real")
    tallies = tuple(FrictionCount(each, "room", em.actor, None, 0, 0, 1) for each in subjects)
    em._link.run(em._send(NoteActivity("c", (em.actor,), tallies, False)))
    assert [each.subject for each in em.contention().resources] == ["real"]


def test_a_reader_gains_no_room_by_minting_batching_or_long_names(ledger, server):
    reader = ledger.connect("operator").tokens.create("reader", "read:*").token
    with closing(HttpApi(server.url, reader)) as api:
        for name in "abc":
            made = api.answer("tokens/create", {"actor": name, "allow": ["read:*"]})
            tally = {"subject": "é" * 1000, "cause": "room", "actor": made["actor"]}
            report = {"actors": [made["actor"]], "tallies": [tally] * 5}
            calls = [{"op": "activity", "args": report | {"client": f"c{n}"}} for n in range(15)]
            assert api.with_token(made["token"]).batch(*calls).json()["answers"] == [
                {"result": None}
            ] * len(calls)
    for table in ("friction", "presence"):
        assert 0 < count(ledger, table, "actor LIKE 'reader/%'") <= 20
    assert count(ledger, "friction", "length(subject) > 151") == 0


def test_a_crowd_is_listed_with_only_some_of_its_company(em, monkeypatch):
    em.envelopes.set("team")
    names = [f"agent-{number:02}" for number in range(12)]
    for name in names:
        em.acting_as(name).book("team", 1)

    def company():
        return {each.actor: each.shares["team"] for each in em.actors() if each.actor in names}

    assert company()[names[0]] == names[1:]
    monkeypatch.setattr(actors, "MAX_MENTIONS", 84)
    listed = company()
    assert (listed[names[0]], listed[names[-1]]) == (names[1:8], names[:7])
    assert sum(map(len, listed.values())) == 84
