"""The table of operations: every command and query, with the rule that answers it."""

from collections.abc import Callable
from typing import Any

from earmark._queries import (
    access,
    actors,
    audit,
    bills,
    contention,
    estimates,
    journal,
    listings,
    planning,
    report,
    shared,
    status,
)
from earmark._rules import activity, freezes, tokens, webhooks
from earmark._rules.base import Tx
from earmark._rules.bills import importing
from earmark._rules.budgets import delegations, envelopes, expiry, holds, requests, settling
from earmark._rules.credentials import loans, refreshing, versions
from earmark._rules.shared import claims, effect_end, effect_start, facts, rates, records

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
    importing.Reconcile: importing.reconcile,
    importing.RemoveBill: importing.remove_bill,
    bills.PlanReconcile: bills.plan_reconcile,
    bills.GetBillTerms: bills.get_bill_terms,
    bills.ListBills: bills.list_bills,
    delegations.Delegate: delegations.delegate,
    delegations.ExtendDelegation: delegations.extend_delegation,
    delegations.CloseDelegation: delegations.close_delegation,
    expiry.Sweep: expiry.sweep,
    freezes.SetFreeze: freezes.freeze,
    freezes.Thaw: freezes.thaw,
    effect_start.StartEffect: effect_start.start_effect,
    effect_end.RenewRun: effect_end.renew_run,
    effect_end.EndRun: effect_end.end_run,
    effect_end.Resolve: effect_end.resolve,
    effect_end.EraseResult: effect_end.erase_result,
    effect_end.NoteLapse: effect_end.note_lapse,
    claims.Take: claims.take,
    claims.TakeAny: claims.take_any,
    claims.RenewClaim: claims.renew_claim,
    claims.ResumeClaim: claims.resume_claim,
    claims.EndClaim: claims.end_claim,
    claims.Reopen: claims.reopen,
    records.WriteRecord: records.write_record,
    records.DeleteRecord: records.write_record,
    records.EraseRecord: records.erase_record,
    rates.SetRate: rates.set_rate,
    rates.Throttle: rates.throttle,
    rates.BackOff: rates.back_off,
    facts.Observe: facts.observe,
    facts.AskToProbe: facts.ask_to_probe,
    facts.TendProbe: facts.tend_probe,
    activity.NoteActivity: activity.note_activity,
    requests.Ask: requests.ask,
    requests.Approve: requests.approve,
    requests.Deny: requests.deny,
    tokens.CreateToken: tokens.create_token,
    tokens.CreateFirstToken: tokens.create_first_token,
    tokens.RevokeToken: tokens.revoke_token,
    versions.StoreSecret: versions.store_secret,
    versions.NoteProbe: versions.note_probe,
    versions.SwitchSecret: versions.switch_secret,
    versions.RevokeSecret: versions.revoke_secret,
    loans.Borrow: loans.borrow,
    loans.RenewLoan: loans.renew_loan,
    loans.ReturnLoan: loans.return_loan,
    loans.ReportRejection: loans.report_rejection,
    refreshing.StartRefresh: refreshing.start_refresh,
    refreshing.RenewRefresh: refreshing.renew_refresh,
    refreshing.EndRefresh: refreshing.end_refresh,
    webhooks.SetWebhook: webhooks.set_webhook,
    webhooks.RemoveWebhook: webhooks.remove_webhook,
    webhooks.RaiseTestAlert: webhooks.raise_test_alert,
    webhooks.TakeDelivery: webhooks.take_delivery,
    webhooks.NoteDelivery: webhooks.note_delivery,
    planning.GetRequest: planning.get_request,
    planning.ListRequests: planning.list_requests,
    planning.GetBriefing: planning.get_briefing,
    planning.GetCurve: planning.get_curve,
    access.GetToken: access.get_token,
    access.ListTokens: access.list_tokens,
    access.GetCredential: access.get_credential,
    access.ListCredentials: access.list_credentials,
    access.RevealSecret: access.reveal_secret,
    access.ListWebhooks: access.list_webhooks,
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
    shared.GetEffect: shared.get_effect,
    shared.ListEffects: shared.list_effects,
    shared.ListLapsedEffects: shared.list_lapsed_effects,
    shared.GetClaim: shared.get_claim,
    shared.ListClaims: shared.list_claims,
    shared.GetRecord: shared.get_record,
    shared.ListRecords: shared.list_records,
    shared.GetHistory: shared.get_history,
    shared.GetRate: shared.get_rate,
    shared.ListRates: shared.list_rates,
    shared.ConfirmTurn: shared.confirm_turn,
    shared.GetFact: shared.get_fact,
    shared.ListFacts: shared.list_facts,
    contention.GetContention: contention.get_contention,
    actors.ListActors: actors.list_actors,
    journal.ReadJournal: journal.read_journal,
    estimates.ListEstimates: estimates.list_estimates,
    report.GetReport: report.get_report,
    audit.RunAudit: audit.run_audit,
}

SLOW = frozenset(
    {
        envelopes.SetEnvelopes,
        listings.PlanEnvelopes,
        importing.Reconcile,
        importing.RemoveBill,
        bills.PlanReconcile,
        bills.GetBillTerms,
        report.GetReport,
        estimates.ListEstimates,
        audit.RunAudit,
        planning.GetCurve,
    }
)
"""These may read a whole history. As commands they run alone, outside the queue."""

SLOW_SECONDS = 600

HEARTBEATS = frozenset(
    {
        claims.RenewClaim,
        effect_end.RenewRun,
        facts.TendProbe,
        loans.RenewLoan,
        refreshing.RenewRefresh,
    }
)
"""These have a queue and a connection of their own, so that no backlog costs a lease."""

GRANTS = frozenset(
    {
        holds.Reserve,
        delegations.Delegate,
        effect_start.StartEffect,
        claims.Take,
        claims.TakeAny,
        rates.Throttle,
        facts.AskToProbe,
        loans.Borrow,
        refreshing.StartRefresh,
    }
)
"""These needn't run once their caller has gone."""

FOLLOW_JOURNAL = frozenset({journal.ReadJournal})
"""These are told how far the journal is complete."""
