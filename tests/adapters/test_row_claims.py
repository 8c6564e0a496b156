import os
import pickle
import socket
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from earmark import ClaimLost, NotFound, Taken
from tests.adapters.tables import a, b, is_near, read, run_out, tickets
from tests.support.waiting import until


def test_a_refusal_says_who_has_the_row(db):
    claim = a.claim(db, 1, lease="1h")
    assert (claim.name, claim.key, claim.fence, claim.row.state) == ("tickets/1", (1,), 1, "open")
    assert is_near(claim.expires_at, 3600)
    with pytest.raises(Taken, match=r"tickets/1 is taken by agent-a \(process \d+ on .* UTC") as no:
        b.claim(db, 1)
    taken = pickle.loads(pickle.dumps(no.value))
    [holder] = taken.holders
    assert (holder.actor, holder.host, holder.pid) == ("agent-a", socket.gethostname(), os.getpid())
    assert (taken.name, taken.done, taken.retry_at) == ("tickets/1", False, claim.expires_at)
    assert is_near(holder.since)


def test_an_actors_name_does_not_re_enter_a_claim(db):
    a.claim(db, 1)
    with pytest.raises(Taken):
        a.claim(db, 1)


def test_fences_rise_and_the_version_stays(db):
    a.release(db, a.claim(db, 1))
    assert b.claim(db, 1).fence == 2
    run_out(db, 1)
    assert a.claim(db, 1).fence == 3
    assert read(db, 1).version == 1


@pytest.mark.parametrize("call", [a.renew, a.release, a.done], ids=lambda call: call.__name__)
def test_a_claim_that_ran_out_is_never_revived(db, call):
    claim = a.claim(db, 1)
    run_out(db, 1)
    with pytest.raises(ClaimLost, match=r"\(fence 1\) has run out. It is free"):
        call(db, claim)
    b.claim(db, 1)
    with pytest.raises(ClaimLost, match="agent-b has it now, with fence 2") as lost:
        call(db, claim)
    assert (lost.value.fence, lost.value.given_up, lost.value.holders[0].fence) == (1, False, 2)


def test_the_clock_moves_inside_a_transaction(db):
    claim = a.claim(db, 1, lease="100ms")
    until(lambda: datetime.now(UTC) > claim.expires_at)
    assert until(lambda: b.claim_any(db, tickets.c.id == 1)).fence == 2


def test_renewing_keeps_the_fence_and_the_length(db):
    claim = a.renew(db, pickle.loads(pickle.dumps(a.claim(db, 1))), lease="200d")
    renewed = a.renew(db, claim)
    assert renewed.fence == 1
    assert is_near(renewed.expires_at, 200 * 86400)


def test_done_lasts_until_it_is_reopened(db):
    claim = a.claim(db, 1)
    for end in (a.done, a.done, a.release):
        end(db, claim)
    with pytest.raises(Taken, match="was marked done by agent-a at .* UTC") as no:
        b.claim(db, 1)
    assert (no.value.done, no.value.holders, no.value.retry_at) == (True, (), None)
    assert [b.reopen(db, 1), b.reopen(db, 1)] == [True, False]
    assert b.claim(db, 1).fence == 2


def test_a_released_claim_cannot_mark_the_row_done(db):
    claim = a.claim(db, 1)
    a.release(db, claim)
    a.release(db, claim)
    with pytest.raises(ClaimLost, match="was given up") as lost:
        a.done(db, claim)
    assert lost.value.given_up


def test_a_rolled_back_claim_is_no_proof_for_the_same_fence(db):
    undone = a.claim(db, 1)
    db.rollback()
    assert a.claim(db, 1).fence == undone.fence
    with pytest.raises(ClaimLost, match="was never committed"):
        a.update(db, 1, {"state": "closed"}, expect=1, claim=undone)


def test_claim_any_goes_in_order_among_the_free_rows(db):
    a.done(db, a.claim_any(db))
    assert a.claim_any(db, tickets.c.state == "closed") is None
    assert a.claim_any(db, tickets.c.state == "open", order_by=tickets.c.id.desc()).key == (3,)
    assert b.claim_any(db).key == (2,)
    assert b.claim_any(db) is None
    run_out(db, 3)
    assert b.claim_any(db).fence == 2


def test_an_or_in_the_condition_does_not_reach_a_taken_row(db):
    a.claim(db, 1)
    assert b.claim_any(db, sa.text("id = 1 OR id = 2")).key == (2,)


def test_the_condition_may_look_at_other_rows(db):
    later = tickets.alias()
    assert a.claim_any(db, ~sa.exists().where(later.c.id > tickets.c.id)).key == (3,)


def test_a_missing_row(db):
    claim = a.claim(db, 1)
    db.execute(sa.delete(tickets))
    for call, argument in [(a.claim, 1), (a.reopen, 1), (a.renew, claim)]:
        with pytest.raises(NotFound, match="There is no row tickets/1"):
            call(db, argument)
