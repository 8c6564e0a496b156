"""A process is paused or killed while it holds the lock."""

import asyncio
import signal

import pytest

import earmark
from tests.support.pauses import needs_sigstop, paused
from tests.support.spenders import outcome
from tests.support.stalls import before_each_commit, in_one_batch
from tests.support.stores import on_postgres, on_sqlite
from tests.support.waiting import once_available

pytestmark = needs_sigstop


def reserve_six(parent, url):
    waits = [parent.line_up]
    with (
        earmark.connect(url, actor="sleeper") as em,
        before_each_commit(lambda: waits and waits.pop()()),
    ):
        return outcome(em.reserve, "team", 6)


def reserve_forty_in_one_batch(parent, url):
    waits = [parent.line_up, lambda: None]  # The first commit is that of the command ahead.

    async def main():
        async with earmark.aconnect(url, actor="sleeper") as em:
            with before_each_commit(lambda: waits and waits.pop()()):
                return await in_one_batch(em, [em.reserve("team", 1) for _ in range(40)])

    return [type(outcome).__name__ for outcome in asyncio.run(main())]


@pytest.fixture
def sleeper(url, lead, processes):
    """Paused after it has decided that 6 of 10 fit, and before it has written that."""
    lead.envelopes.set("team", cap=10)
    return paused(processes.start(reserve_six, url))


@on_postgres
def test_the_server_ends_it_and_its_stale_decision_is_dropped(lead, sleeper):
    hold = lead.reserve("team", 6)
    sleeper.signal(signal.SIGCONT)

    assert sleeper.result() == "NoRoom"
    assert [each.id for each in lead.holds.list()] == [hold.id]


@on_postgres
def test_the_server_ends_it_with_part_of_a_large_batch_written(url, lead, processes):
    lead.envelopes.set("team", cap=40)
    sleeper = paused(processes.start(reserve_forty_in_one_batch, url))

    with earmark.connect(url, actor="other", timeout=20) as other:
        other.reserve("team", 30)
    sleeper.signal(signal.SIGCONT)

    assert sleeper.result() == ["AsyncHold"] * 10 + ["NoRoom"] * 30


@on_sqlite
def test_writers_of_a_file_get_unavailable_until_it_goes_on(url, lead, sleeper):
    with earmark.connect(url, actor="other", timeout=0.3) as other:
        for _ in range(2):
            with pytest.raises(earmark.Unavailable, match="perhaps a paused one"):
                other.reserve("team", 1)
        assert other.status("team").available == 10
        assert other.book("team", 1) is None

        sleeper.signal(signal.SIGCONT)

        assert sleeper.result() == "granted"
        once_available(other.reserve, "team", 3, key="after")
    status = lead.status("team")
    assert (status.spent, status.reserved) == (1, 9)


def test_a_killed_process_leaves_no_lock_and_no_hold(lead, sleeper):
    sleeper.kill()

    assert lead.reserve("team", 10).state == "held"
    assert lead.journal(actor="sleeper") == []
