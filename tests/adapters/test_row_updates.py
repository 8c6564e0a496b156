import pytest

from earmark import ClaimLost, NotFound, Refused, Stale
from tests.adapters.tables import a, b, is_near, read, run_out, tickets
from tests.support.stores import on_sqlite


def test_stale_says_who_changed_what_and_when(db):
    before = read(db, 1)
    assert b.update(db, 1, {"state": "closed"}, expect=before).version == 2
    words = (
        r"tickets/1 has moved on: you read version 1, and it is at version 2. "
        r"agent-b changed 'state' at .* UTC. Read it again and re-plan."
    )
    with pytest.raises(Stale, match=words) as no:
        a.update(db, 1, {"replies": 1}, expect=before)
    stale = no.value
    assert (stale.name, stale.expected, stale.version) == ("tickets/1", 1, 2)
    assert (stale.actor, stale.changed) == ("agent-b", ("state",))
    assert is_near(stale.updated_at)
    assert (read(db, 1).replies, read(db, 2).version) == (0, 1)


def test_a_version_alone_will_do(db):
    for version in (1, 2):
        b.update(db, 1, {"replies": tickets.c.replies + 1}, expect=version)
    with pytest.raises(Stale, match="agent-b was the last of 2 to write") as no:
        a.update(db, 1, {}, expect=1)
    assert (no.value.changed, read(db, 1).replies) == ((), 2)


def test_a_claim_fences_the_write_and_is_checked_first(db):
    claim = a.claim(db, 1)
    row = a.update(db, claim.key, {"replies": 1}, expect=claim.row, claim=claim)
    with pytest.raises(Stale):
        a.update(db, 1, {}, expect=1, claim=claim)
    run_out(db, 1)
    for expect in (row, 1):
        with pytest.raises(ClaimLost):
            a.update(db, 1, {"replies": 9}, expect=expect, claim=claim)
    assert read(db, 1).replies == 1


def test_update_creates_no_row(db):
    with pytest.raises(NotFound) as no:
        a.update(db, 9, {}, expect=0)
    assert no.value.name == "tickets/9"


@on_sqlite
def test_a_trigger_that_swallows_the_update_is_not_a_success(db):
    db.exec_driver_sql("CREATE TRIGGER no BEFORE UPDATE ON tickets BEGIN SELECT RAISE(IGNORE); END")
    with pytest.raises(Refused, match="Look for a trigger"):
        a.update(db, 1, {}, expect=1)
