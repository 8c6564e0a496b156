import json
import signal
from datetime import UTC, datetime

import pytest

from earmark import Event, Limit, NotDone
from earmark._cli.commands import log
from earmark._cli.sentences import SENTENCES, sentence


def amounts(events):
    return [int(event["data"]["amount"]) for event in events if event["kind"] == "spend.booked"]


def test_the_last_fifty_by_default_and_any_stretch_on_request(url, cli, client, monkeypatch):
    monkeypatch.setattr(log, "PAGE_SIZE", 7)
    for amount in range(60):
        client.book("proj", amount)
    cursor = client.journal()[3].cursor

    assert amounts(cli.json("log")) == list(range(10, 60))
    assert amounts(cli.json("log", "-n", 2)) == [58, 59]
    assert amounts(cli.json("log", "--all")) == list(range(60))
    assert amounts(cli.json("log", "--after", cursor)) == list(range(3, 60))
    assert amounts(cli.json("log", "--after", cursor, "-n", 2)) == [3, 4]


def test_filters(cli, client, clock):
    client.envelopes.set("other")
    first = client.book("proj", 1)
    clock.advance("2h")
    client.acting_as("bot").book("other", 2)

    assert amounts(cli.json("log", "other")) == [2]
    assert amounts(cli.json("log", first.id)) == [1]
    assert amounts(cli.json("log", "--agent", "lead")) == [1]
    assert amounts(cli.json("log", "--since", "1h")) == [2]
    assert amounts(cli.json("log", "--since", "2030-04-01T10:00Z")) == [2]
    assert len(cli.json("log", "--kind", "envelope")) == 2
    assert cli("log", "--kind", "alert") == "No such events.\n"


def test_every_kind_of_event_has_a_sentence(cli, client, clock):
    em = client
    em.envelopes.set("proj", alert_at="1%")
    em.envelopes.set("proj/shadow", cap=1, enforce=False)
    em.envelopes.top_up("proj", 5, reason="launch")
    hold = em.reserve("proj/shadow", 10, key="a")
    with pytest.raises(NotDone), em.reserve("proj/shadow", 10, key="a"):
        raise NotDone
    hold.extend("1h")
    with pytest.raises(TimeoutError), hold:
        raise TimeoutError
    hold.commit(20)
    em.holds.adjust(hold.id, 19)
    em.reserve("proj", 1).release()
    em.book("proj", -500)
    em.delegate("proj", "a", 5).close()
    em.delegate("proj", "b", 5).extend()
    em.envelopes.set("proj", limits=[Limit(900, "day")])
    em.envelopes.set("proj", limits=[])
    em.reserve("proj", 1)
    em.freeze("proj")
    em.thaw("proj")
    clock.advance("2h")
    em.sweep()

    events, lines = em.journal(), cli("log", "--all").splitlines()
    assert {event.kind for event in events} <= set(SENTENCES)
    assert len({event.kind for event in events}) == 24
    assert [line for event, line in zip(events, lines, strict=True) if event.kind in line] == []
    assert f"2030-04-01 09:00:00 lead committed 20.00 USD in proj/shadow ({hold.id})" in lines
    assert "2030-04-01 09:00:00 lead topped up proj by 5.00 USD for the month: launch" in lines


@pytest.mark.parametrize("kind", ["from.the.future", "hold.committed"])
def test_an_unknown_kind_or_shape_shows_its_data(kind):
    event = Event(1, datetime.now(UTC), "a", "host", 1, kind, "x/y", {"size": 3, "by": "b"})
    assert sentence(event, "USD") == f'{kind} x/y size=3 by="b"'


def test_follow_skips_nothing_through_an_outage(url, client, ledger, start):
    def read(count):
        return amounts(json.loads(follower.stdout.readline()) for _ in range(count))

    client.book("proj", 0)
    follower = start("log", "--follow", "--json", "-n", "1")
    assert read(1) == [0]
    with ledger.outage():
        assert "Still following" in follower.stderr.readline()
    for amount in range(1, 80):
        client.book("proj", amount)
    assert read(79) == list(range(1, 80))

    follower.send_signal(signal.SIGINT)
    assert follower.communicate() == ("", "warning: The store answers again.\n")
    assert follower.returncode == 130
