"""The table of operations: every command and query, with the rule that answers it."""

from collections.abc import Callable
from typing import Any

from earmark._queries import audit, journal, listings, report, status
from earmark._rules import freezes
from earmark._rules.base import Tx
from earmark._rules.budgets import delegations, envelopes, expiry, holds, settling

RULES: dict[type, Callable[[Any, Tx], Any]] = {
    envelopes.SetEnvelopes: envelopes.set_envelopes,
    envelopes.TopUp: envelopes.top_up,
    holds.Reserve: holds.reserve,
    holds.Extend: holds.extend,
    settling.Commit: settling.commit,
    settling.Release: settling.release,
    settling.Doubt: settling.doubt,
    settling.Adjust: settling.adjust,
    settling.Book: settling.book,
    delegations.Delegate: delegations.delegate,
    delegations.ExtendDelegation: delegations.extend_delegation,
    delegations.CloseDelegation: delegations.close_delegation,
    expiry.Sweep: expiry.sweep,
    freezes.SetFreeze: freezes.freeze,
    freezes.Thaw: freezes.thaw,
    status.GetStatus: status.get_status,
    status.ListStatuses: status.list_statuses,
    listings.ListEnvelopes: listings.list_envelopes,
    listings.GetEnvelope: listings.get_envelope,
    listings.PlanEnvelopes: listings.plan_envelopes,
    listings.GetHold: listings.get_hold,
    listings.ListHolds: listings.list_holds,
    listings.GetDelegation: listings.get_delegation,
    listings.ListDelegations: listings.list_delegations,
    listings.ListFreezes: listings.list_freezes,
    listings.ListOverdueRoots: listings.list_overdue_roots,
    journal.ReadJournal: journal.read_journal,
    report.GetReport: report.get_report,
    audit.RunAudit: audit.run_audit,
}

SLOW = frozenset({envelopes.SetEnvelopes, listings.PlanEnvelopes, report.GetReport, audit.RunAudit})
"""These may read a whole history. As commands they run alone, outside the queue."""

SLOW_SECONDS = 600

FOLLOW_JOURNAL = frozenset({journal.ReadJournal})
"""These are told how far the journal is complete."""
