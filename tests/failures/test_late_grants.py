"""A grant is heard of late, as in a blocked event loop, with much or all of its lease gone."""

import asyncio
import time
from contextlib import suppress
from datetime import timedelta
from unittest.mock import patch

import pytest

import earmark
from tests.failures.cancelling import started
from tests.support.ledgers import figures
from tests.support.waiting import until

LEASE = timedelta(seconds=0.3)
TERMS = {"claim": "ticket", "spend": ("team", 3), "lease": LEASE}
TAKERS = {
    "claim": lambda em: em.claim("ticket", lease=LEASE),
    "claim_any": lambda em: em.claim_any(["ticket"], lease=LEASE),
}


@pytest.fixture
def heard_late(ledger, clock, lead):
    """Blocks the loop from the grant until `leases` have passed and `meanwhile` has run."""
    lead.envelopes.set("team", cap=10)

    async def main(call, leases, meanwhile):
        async with earmark.aconnect(ledger.url, actor="agent") as em:
            task = await started(call(em))
            until(lambda: lead.journal(actor="agent"))
            time.sleep(leases * LEASE.total_seconds())
            clock.advance(leases * LEASE)
            meanwhile()
            return await task

    return lambda call, leases, meanwhile=lambda: None: asyncio.run(main(call, leases, meanwhile))


@pytest.mark.parametrize("leases", [0.9, 1.1])
def test_a_run_begins_with_a_whole_lease(lead, clock, heard_late, leases):
    def look(act):
        [holder] = lead.claims.get("ticket").holders
        return lead.effects.get("job").state, holder.expires_at - clock.now == LEASE

    assert heard_late(lambda em: em.act("job", look, **TERMS), leases) == ("running", True)
    assert figures(lead, "team") == (3, 0, 7)


def test_a_run_that_another_has_made_meanwhile_is_not_repeated(lead, outbox, heard_late):
    def another_runs_it():
        lead.act("job", outbox.send, verify=outbox.verify, **TERMS)

    receipt = heard_late(lambda em: em.act("job", outbox.send, **TERMS), 1.1, another_runs_it)

    assert outbox.lines() == [receipt]
    assert figures(lead, "team") == (3, 0, 7)


def test_a_verification_that_another_has_made_meanwhile_is_not_repeated(lead, heard_late):
    with suppress(ZeroDivisionError):
        lead.act("job", lambda act: 1 / 0)

    def another_verifies():
        lead.act("job", pytest.fail, verify=lambda act: earmark.Done("sent"))

    def call(em):
        return em.act("job", pytest.fail, verify=lambda act: 1 / 0, lease=LEASE)

    assert heard_late(call, 1.1, another_verifies) == "sent"


def test_a_lease_that_always_runs_out_on_the_way_runs_nothing(ledger, clock, lead, outbox):
    async def main():
        async with earmark.aconnect(ledger.url, actor="agent") as em:
            task = await started(em.act("job", outbox.send, lease=0.1))
            while not task.done():
                time.sleep(0.04)
                clock.advance(1)
                await asyncio.sleep(0)
            await task

    with pytest.raises(earmark.Unavailable, match="longer lease"):
        asyncio.run(main())
    assert outbox.lines() == []
    assert lead.effects.get("job").state == "not_done"


@pytest.mark.parametrize("way", TAKERS)
@pytest.mark.parametrize("leases", [0.9, 1.1])
def test_a_claim_begins_with_a_whole_lease(lead, clock, heard_late, way, leases):
    claim = heard_late(TAKERS[way], leases)

    [holder] = lead.claims.get("ticket").holders
    assert (holder.fence, holder.expires_at) == (claim.fence, clock.now + LEASE)


def test_a_claim_that_another_has_taken_meanwhile_is_not_handed_out(lead, heard_late):
    with pytest.raises(earmark.Taken, match="taken by lead"):
        heard_late(TAKERS["claim"], 1.1, lambda: lead.claim("ticket"))


@pytest.mark.parametrize("leases", [0.9, 1.1])
def test_a_loan_begins_with_a_whole_lease(lead, clock, heard_late, leases):
    async def borrow(em):
        async with em.credential("mailer", lease=LEASE):
            clock.advance(0.9 * LEASE)
            return lead.credentials.get("mailer").versions[0].borrowers

    lead.credentials.put("mailer", "sk-1")

    assert heard_late(borrow, leases) == ("agent",)


def test_a_loan_whose_key_was_revoked_meanwhile_is_not_handed_out(lead, heard_late):
    def rotate():
        lead.credentials.rotate("mailer", "sk-2", probe=bool, revoke=revoked.append, wait=0)

    async def borrow(em):
        async with em.credential("mailer", lease=LEASE) as key:
            return key.secret

    revoked = []
    lead.credentials.put("mailer", "sk-1")

    assert (heard_late(borrow, 1.1, rotate), revoked) == ("sk-2", ["sk-1"])


def test_a_claim_that_is_lost_while_its_renewal_is_late_too_is_not_handed_out(ledger, clock, lead):
    async def main():
        async with earmark.aconnect(ledger.url, actor="agent") as em:
            task = await started(em.claim("ticket", lease=LEASE))
            until(lambda: lead.journal(actor="agent"))
            time.sleep(0.5 * LEASE.total_seconds())
            clock.advance(0.5 * LEASE)
            with patch.object(em._link, "submit", wraps=em._link.submit) as submit:
                while not (submit.called or task.done()):
                    await asyncio.sleep(0)
            assert submit.called
            assert submit.call_args.args[0].wait().expires_at == clock.now + LEASE
            time.sleep(LEASE.total_seconds())
            clock.advance(1.1 * LEASE)
            with lead.claim("ticket"), pytest.raises(earmark.Taken, match="taken by lead"):
                await task

    asyncio.run(main())


@pytest.mark.parametrize("way", ["claim", "credential"])
def test_a_grant_that_is_always_heard_of_too_late_is_given_back(ledger, clock, lead, way):
    async def main():
        async with earmark.aconnect(ledger.url, actor="agent") as em:
            task = await started(getattr(em, way)("mailer", lease=0.1))
            while not task.done():
                time.sleep(0.07)
                await asyncio.sleep(0)
            await task

    lead.credentials.put("mailer", "sk-1")
    with pytest.raises(earmark.Unavailable, match="longer lease"):
        asyncio.run(main())
    assert lead.credentials.get("mailer").versions[0].borrowers == ()
    assert lead.claim("mailer").name == "mailer"
