"""What random histories have found, each in its shortest form."""

import pytest

import earmark
from tests.support.ledgers import figures, kinds


@pytest.fixture(autouse=True)
def envelope(em):
    em.envelopes.set("p", cap=10)


@pytest.mark.parametrize("swept", [False, True])
def test_a_block_that_fails_after_its_ttl_raises_the_expiry_alert(em, clock, swept):
    with pytest.raises(TimeoutError), em.reserve("p", 4) as hold:
        clock.advance("1h")
        if swept:
            em.sweep()
        raise TimeoutError
    assert (hold.state, figures(em, "p")) == ("in_doubt", (0, 4, 6))
    assert kinds(em, kind="alert") == ["alert.expired"]


def test_shrinking_a_capped_refund_makes_up_no_spend(em):
    em.book("p", 2)
    refund = em.book("p", -10)
    em.holds.adjust(refund.id, -2)
    assert figures(em, "p") == (0, 0, 10)


def test_a_correction_and_a_recount_agree_after_a_refund(em):
    estimate = em.reserve("p", 10)
    estimate.commit()
    em.book("p", -10)
    em.book("p", 5)
    estimate.commit(4)
    corrected = figures(em, "p")
    em.envelopes.set("p", period="month")
    assert corrected == figures(em, "p") == (5, 0, 5)


def test_the_first_attempt_can_release_after_two_rejected_replays(em):
    first = em.reserve("p", 4, key="k")
    for _ in range(2):
        with pytest.raises(earmark.NotDone), em.reserve("p", 4, key="k"):
            raise earmark.NotDone
    first.release()
    assert figures(em, "p") == (0, 0, 10)


def test_a_refused_release_that_was_handled_is_not_raised_again(em):
    with em.reserve("p", 4, key="k") as hold:
        em.reserve("p", 4, key="k").commit(3)
        with pytest.raises(earmark.AlreadySettled):
            hold.release()
    assert figures(em, "p") == (3, 0, 7)
