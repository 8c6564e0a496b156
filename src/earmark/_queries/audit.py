"""Recomputes the ledger from its journal, and says where the two differ."""

from collections.abc import Iterator
from itertools import islice

from msgspec import MsgspecError

from earmark._queries.audit_bills import BillAudit
from earmark._queries.audit_budgets import BudgetAudit
from earmark._queries.audit_cards import card_problems
from earmark._queries.audit_metered import MeteredAudit
from earmark._queries.audit_shared import shared_problems
from earmark._queries.audit_sources import SourceAudit
from earmark._queries.audit_tools import Facts, differences
from earmark._queries.journal import StoredEntry
from earmark._queries.listings import AllFreezes
from earmark._results import Audit
from earmark._rules.base import Damaged, Lookup, Query, Tx

MAX_PROBLEMS = 100


class RunAudit(Query[Audit], frozen=True):
    pass


class _OtherEvents(Lookup[StoredEntry], frozen=True):
    """All but those of holds, which are too many to keep in memory and are read by hold."""

    sql_name = "other_events"
    returns = StoredEntry


def run_audit(query: RunAudit, tx: Tx) -> Audit:
    auditor = _Auditor(tx)
    problems = list(islice(auditor.problems(), MAX_PROBLEMS))
    return Audit(not problems, problems, auditor.events + auditor.budgets.hold_events)


class _Auditor:
    def __init__(self, tx: Tx) -> None:
        self._tx = tx
        self.events = 0
        self._bills = BillAudit(tx)
        self.budgets = BudgetAudit(tx)
        self._metered = MeteredAudit(tx)
        self._sources = SourceAudit(tx)
        self._freezes: dict[tuple[str, str], Facts] = {}

    def problems(self) -> Iterator[str]:
        try:
            for event in self._tx.stream(_OtherEvents()):
                self.events += 1
                self._bills.replay(event)
                self._replay_freeze(event)
                self.budgets.replay(event)
                self._metered.replay(event)
                self._sources.replay(event)
            yield from self.budgets.problems()
            yield from self._metered.problems()
            yield from self._sources.problems()
            yield from card_problems(self._tx)
            yield from shared_problems(self._tx)
            yield from self._bills.problems()
            stored = {(r.prefix, r.actor): r for r in self._tx.stream(AllFreezes())}
            for key in sorted(stored.keys() | self._freezes.keys()):
                yield from differences(f"Freeze {key[0]}", stored.get(key), self._freezes.get(key))
        except Damaged as error:
            yield str(error)
        except (LookupError, ValueError, TypeError, AttributeError, MsgspecError) as error:
            yield f"The journal lacks an event, or one was changed ({error!r})."

    def _replay_freeze(self, event: StoredEntry) -> None:
        if event.kind == "freeze.set":
            facts = {"reason": event.data["reason"], "frozen_by": event.actor}
            self._freezes[event.subject, event.data["actor"]] = facts
        elif event.kind == "freeze.thawed":
            del self._freezes[event.subject, event.data["actor"]]
