"""Guarantees 17 and 19: which key is lent, when one is revoked or traded, and that none leaks."""

from tests.simulation.checker.part import Part, on


class Credentials(Part):
    def __init__(self, checker):
        super().__init__(checker)
        self._secrets, self._current, self._loans = {}, {}, {}

    @on("credential.stored")
    def _store(self, event, decision):
        version = event.data["version"]
        self._secrets[event.subject, version] = decision.command.secret
        if not getattr(decision.command, "staged", False):
            self._current[event.subject] = version

    @on("credential.rotated")
    def _switch(self, event, decision):
        self._current[event.subject] = event.data["version"]

    @on("Borrow")
    def _borrow(self, decision):
        loan, lease = decision.answer, decision.command.lease
        is_current = loan.secret == self._secrets[loan.name, self._current[loan.name]]
        self.require(is_current, 17, "{} is not the current key.", loan)
        self._loans[loan.id] = (loan.name, loan.version), lease, decision.now + lease
        for id in [id for id, (*_, until) in self._loans.items() if until <= decision.now]:
            del self._loans[id]

    @on("RenewLoan")
    def _renew(self, decision):
        if decision.answer and decision.command.id in self._loans:
            key, lease, _ = self._loans[decision.command.id]
            self._loans[decision.command.id] = key, lease, decision.now + lease

    @on("ReturnLoan")
    def _return(self, decision):
        self._loans.pop(decision.command.id, None)

    @on("credential.revoked")
    def _revoke(self, event, decision):
        revoked = event.subject, event.data["version"]
        if decision.command.only_if_unused:
            is_lent = any(
                key == revoked and decision.now < until for key, _, until in self._loans.values()
            )
            self.require(not is_lent, 17, "{} was revoked under a lease.", revoked)

    def is_traded(self, key):
        works = self.world.provider.accepts(key)
        self.require(works, 17, "A single-use key was traded twice.")

    def at_the_end(self, em):
        stored = self.world.store.tables.as_bytes()
        stored += b"".join(path.read_bytes() for path in self.world.folder.glob("*/*.json"))
        for secret in [*self._secrets.values(), *self.world.board.secrets]:
            self.require(secret.encode() not in stored, 19, "{} is stored in the clear.", secret)
