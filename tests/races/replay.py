"""Replays a journal with none of earmark's code, and checks every grant against the limits."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal


@dataclass
class Use:
    """A hold or a delegation."""

    path: str
    payer: str
    amount: Decimal


def is_under(path, envelope):
    return f"{path}/".startswith(f"{envelope}/")


class Replay:
    """For ledgers without periods, refunds or expiry."""

    def __init__(self, caps, caps_per_actor):
        self._caps, self._caps_per_actor = caps, caps_per_actor
        self._uses = {}
        self._inside = defaultdict(list)
        self.breaches = []

    def run(self, events):
        for event in events:
            data = event.data
            match event.kind:
                case "hold.reserved":
                    self._grant(event, data.get("delegation"))
                case "delegation.opened":
                    self._grant(event, data["inside"])
                case "hold.committed":
                    self._uses[data["id"]].amount = Decimal(data["actual"])
                case "hold.released" | "delegation.closed":
                    self._uses[data["id"]].amount = 0
                case kind:
                    assert kind == "hold.replayed" or kind.startswith("envelope."), event
        return self

    def used(self, envelope, payer=None):
        return sum(
            self._counts_as(id)
            for id in self._inside[None]
            if is_under(self._uses[id].path, envelope) and payer in (None, self._uses[id].payer)
        )

    def _counts_as(self, id):
        return max(self._uses[id].amount, self._used_inside(id))

    def _used_inside(self, id):
        return sum(map(self._counts_as, self._inside.get(id, ())))

    def _grant(self, event, delegation):
        id = event.data["id"]
        assert id not in self._uses, f"{id} was granted twice"
        self._uses[id] = Use(event.subject, event.actor, Decimal(event.data["amount"]))
        self._inside[delegation].append(id)
        if delegation:
            self._check(event, self._used_inside(delegation), self._uses[delegation].amount)
            return
        for caps, payer in [(self._caps, None), (self._caps_per_actor, event.actor)]:
            for envelope, cap in caps.items():
                if is_under(event.subject, envelope):
                    self._check(event, self.used(envelope, payer), cap)

    def _check(self, event, used, cap):
        if used > cap:
            self.breaches.append(f"{event.cursor}: {event.subject} took {used} of {cap}")
