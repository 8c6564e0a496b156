"""Guarantee 15: a token works only while it and those above it live, and within what it allows."""

from dataclasses import dataclass
from math import inf

from tests.model.freezes.model import under
from tests.simulation.checker.part import Part, on

_NEEDS = {
    "hold.reserved": ("spend", "manage"),
    "hold.replayed": ("spend", "manage"),
    "hold.extended": ("spend", "manage"),
    "metered.reserved": ("spend", "manage"),
    "metered.extended": ("spend", "manage"),
    "spend.booked": ("spend", "manage"),
    "delegation.opened": ("spend", "manage"),
    "envelope.topped_up": ("manage",),
    "effect.started": ("act",),
    "claim.taken": ("claim",),
    "record.written": ("write",),
    "record.deleted": ("write",),
    "rate.taken": ("throttle",),
    "fact.observed": ("observe",),
    "credential.lent": ("borrow", "refresh"),
    "credential.refreshing": ("refresh",),
}


@dataclass
class Token:
    id: str
    allow: list
    expires_at: float
    lead: "Token | None"
    is_revoked: bool = False

    def lineage(self):
        return [self, *(self.lead.lineage() if self.lead else ())]


class Tokens(Part):
    def __init__(self, checker):
        super().__init__(checker)
        self._by_digest = {}

    def ids(self):
        return [token.id for token in self._by_digest.values()]

    def decided(self, decision):
        if decision.caller.token and decision.command and decision.error is None:
            for token in self._by_digest[decision.caller.token].lineage():
                is_live = not token.is_revoked and decision.now < token.expires_at
                self.require(is_live, 15, "{} worked after its end.", token.id)

    @on("token.created")
    def _create(self, event, decision):
        command, lead = decision.command, self._by_digest.get(decision.caller.token)
        self.reach("minted token", lead)
        allow = [permission.split(":") for permission in command.allow]
        expires_at = decision.now + (command.ttl or inf)
        self._by_digest[command.digest] = Token(event.ref, allow, expires_at, lead)

    @on("RevokeToken")
    def _revoke(self, decision):
        for token in self._by_digest.values():
            token.is_revoked |= token.id == decision.command.id

    @on(*_NEEDS)
    def _check_reach(self, event, decision):
        if decision.caller.token:
            self.reach("grant under a token")
            for token in self._by_digest[decision.caller.token].lineage():
                is_allowed = any(
                    action in _NEEDS[event.kind] and under(prefix, event.subject, "/:")
                    for action, prefix in token.allow
                )
                facts = token.id, event.kind, event.subject
                self.require(is_allowed, 15, "{} doesn't allow {} in {}.", *facts)
