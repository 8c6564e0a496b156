"""Gives a ledger something of every kind, and reads all that a user could see of it."""

from contextlib import suppress

import earmark


def fill(em):
    em.envelopes.set("p", cap=10**15, period="month", alert_at="80%", pad="auto")
    em.envelopes.set("p/ads", cap=5, enforce=False, limits=[earmark.Limit(9**9, "day", True)])
    for number in range(12):
        labels = {"team": "né'e" if number % 2 else "b"}
        em.reserve("p/ads", "1.000000000001", kind="ad", labels=labels).commit(number % 3)
    em.reserve("p", 3).commit()
    em.reserve("p", 4).release()
    em.book("p", -2)
    em.book("p", "99999999999999.000000000001")
    em.reserve("p", 7, key="launch").commit(6)
    em.reserve("p", 8, key="open", on_expire="doubt")
    em.reserve("p", 9)
    with em.delegate("p", "w", 50) as sub:
        for _ in range(3):
            em.acting_as("worker").reserve(sub.path, 10).commit(11)
    em.act("mail:1", lambda act: {"id": 1}, spend=("p", 2), claim="ticket")
    with suppress(ZeroDivisionError):
        em.act("mail:2", lambda act: 1 / 0, spend=("p", 2))
    em.claim("ticket").done()
    em.rates.set("mailer", "100/min")
    for version in range(3):
        em.records.put("ticket", {"v": version}, expect=version)
        em.throttle("mailer")
        em.facts.observe("up", version, ttl="3000d")
    em.freeze("other", reason="why")
    em.requests.ask("p", 5, reason="more")


def totals(em):
    """What pruning must leave as it is."""
    reports = [em.report("p", period="all", by=by) for by in ("actor", "kind", "envelope", "team")]
    shared = em.claims.list(done=True), em.records.list(), em.rates.list(), em.facts.list()
    return em.envelopes.list(), reports, shared, em.requests.list()


def everything(em):
    holds = [hold._info for hold in em.holds.list()]
    return totals(em), holds, em.effects.list(), em.journal(), em.records.history("ticket")
