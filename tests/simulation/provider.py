"""The outside world, which keeps its own books and knows nothing of the ledger."""

from collections import defaultdict


class Provider:
    def __init__(self, world):
        self._world = world
        self.charges = {}
        """By idempotency key."""
        self.deliveries = defaultdict(list)
        """For each job, the attempts that had an effect."""
        self.receipts = defaultdict(list)
        self.launched, self.stopped = set(), set()
        """Machines, by the id of their hold."""
        self._seen = {}
        self._keys = {}
        """Whether each key that it has issued still works."""

    def charge(self, id, amount):
        amount = self.charges.setdefault(id, amount)
        self._world.log("the provider charges", amount, "for", id)
        return amount

    def deliver(self, job, attempt, idempotency_key=None):
        if idempotency_key not in self._seen:
            self._world.log("the provider delivers", job)
            self.deliveries[job].append(attempt)
            self.receipts[job].append(f"receipt {attempt} for {job}")
            if idempotency_key is None:
                return self.receipts[job][-1]
            self._seen[idempotency_key] = self.receipts[job][-1]
        return self._seen[idempotency_key]

    def find(self, job):
        return next(iter(self.receipts[job]), None)

    def issue_key(self):
        key = f"sk-{len(self._keys)}-secret"
        self._keys[key] = True
        return key

    def accepts(self, key):
        return self._keys[key]

    def revoke(self, key):
        self._keys[key] = False
