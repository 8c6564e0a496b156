"""What a token needs for each operation. One that isn't listed is for admins alone."""

from collections.abc import Callable
from typing import Any, TypeAlias

from earmark._engine.access import metered_guards
from earmark._engine.access.source_guards import SOURCE_GUARDS
from earmark._queries import access, actors, audit, contention, listings, metered, planning, shared
from earmark._queries.bills import GetBillTerms, PlanReconcile
from earmark._queries.journal import ReadJournal
from earmark._queries.report import GetReport
from earmark._queries.status import GetStatus
from earmark._rules import activity, freezes, tokens
from earmark._rules.base import Tx
from earmark._rules.bills.importing import Reconcile, RemoveBill
from earmark._rules.budgets import delegations, envelopes, holds, requests, settling
from earmark._rules.budgets.places import (
    Place,
    find_hold,
    find_place,
    hold_under,
    place_above,
)
from earmark._rules.budgets.rows import DelegationRow, EnvelopeRow, HoldRow
from earmark._rules.cards.reservations import AttachHold
from earmark._rules.credentials import loans, refreshing
from earmark._rules.metered import granting, stopping
from earmark._rules.metered.ids import refuse_if_metered
from earmark._rules.parties import foreign_effect, foreign_hold, guarded_hold, is_party
from earmark._rules.shared import claims, effect_end, effect_start, facts, rates, records
from earmark._rules.shared.effect_rows import locked_effect
from earmark._rules.tokens import TokenRow
from earmark._values.names import EVERYTHING, parent_of
from earmark._values.scopes import Action
from earmark.errors import Forbidden, KeyConflict

Guard: TypeAlias = Callable[[Any, Tx, TokenRow], None]


def _needs(action: Action, attribute: str = "name") -> Guard:
    return lambda operation, tx, token: token.scope.require(action, getattr(operation, attribute))


def _sees(action: Action, attribute: str = "name") -> Guard:
    return lambda query, tx, token: token.scope.require_sight(action, getattr(query, attribute))


def _anyone(operation: Any, tx: Tx, token: TokenRow) -> None:
    """Its rule, or the screen behind it, keeps to what the token has."""


def _sees_everything(query: Any, tx: Tx, token: TokenRow) -> None:
    token.scope.require_sight("read", EVERYTHING)


def _take_room(tx: Tx, token: TokenRow, path: str, action: Action = "spend") -> None:
    token.scope.require(action, path)
    if token.ancestors:
        _stay_in_delegation(token, find_place(tx, path))


def _stay_in_delegation(token: TokenRow, place: Place) -> None:
    if not token.may_take_room_in(place):
        raise Forbidden(
            f"Your token was made for an earlier delegation than the one now at {place.path}. "
            "Ask your lead for a new one."
        )


def _set_envelopes(command: envelopes.SetEnvelopes, tx: Tx, token: TokenRow) -> None:
    for each in command.settings:
        only_reads = command.only_if_missing and token.scope.sees("spend", each.path)
        if not (only_reads and tx.get(EnvelopeRow, each.path)):
            token.scope.require("manage", each.path)


def _plan_envelopes(query: listings.PlanEnvelopes, tx: Tx, token: TokenRow) -> None:
    for each in query.settings:
        token.scope.require("manage", each.path)


def _reserve(command: holds.Reserve, tx: Tx, token: TokenRow) -> None:
    _take_room(tx, token, command.path, "call" if command.guarded else "spend")
    earlier = hold_under(tx, command.path, command.key)[1] if command.key else None
    is_closed = earlier and (earlier.guarded if command.guarded else _is_servers(earlier))
    if earlier and is_closed and earlier.envelope == command.path:
        raise guarded_hold(earlier.id)


def _book(command: settling.Book, tx: Tx, token: TokenRow) -> None:
    _take_room(tx, token, command.path, "manage" if command.amount < 0 else "spend")


def _visible_hold(tx: Tx, token: TokenRow, id: str) -> tuple[HoldRow, Place]:
    hold, place = find_hold(tx, id)
    if not token.scope.sees("spend", hold.envelope):
        raise token.scope.refusal(f"Hold {id} is in another envelope")
    return hold, place


def _may_settle(tx: Tx, token: TokenRow, id: str) -> Place:
    refuse_if_metered(id)
    hold, place = _visible_hold(tx, token, id)
    token.scope.require("spend", hold.envelope)
    if (_is_servers(hold) or not is_party(hold, token.actor)) and not token.scope.allows(
        "manage", hold.envelope
    ):
        if _is_servers(hold):
            raise guarded_hold(id)
        raise foreign_hold(id, hold.actor)
    return place


def _is_servers(hold: HoldRow) -> bool:
    """The end of an agent's block may reach its card's hold, and the rules then leave it be."""
    return hold.guarded and not (hold.card and hold.owners)


def _guarded(hold: HoldRow) -> Forbidden:
    return Forbidden(f"The server settles hold {hold.id} from what the provider reports.")


def _settle(command: holds.OnHold, tx: Tx, token: TokenRow) -> None:
    _may_settle(tx, token, command.id)


def _extend(command: holds.Extend, tx: Tx, token: TokenRow) -> None:
    _stay_in_delegation(token, _may_settle(tx, token, command.id))


def _adjust(command: settling.Adjust, tx: Tx, token: TokenRow) -> None:
    token.scope.require("manage", _visible_hold(tx, token, command.id)[0].envelope)


def _attach_hold(command: AttachHold, tx: Tx, token: TokenRow) -> None:
    _may_settle(tx, token, command.hold)


def _get_hold(query: listings.GetHold, tx: Tx, token: TokenRow) -> None:
    _visible_hold(tx, token, query.id)


def _reserve_metered(command: granting.ReserveMetered, tx: Tx, token: TokenRow) -> None:
    _take_room(tx, token, command.path)
    metered_guards.own_key(command, tx, token)


def _extend_metered(command: granting.ExtendMetered, tx: Tx, token: TokenRow) -> None:
    _stay_in_delegation(token, metered_guards.own(command, tx, token))


def _delegate(command: delegations.Delegate, tx: Tx, token: TokenRow) -> None:
    _take_room(tx, token, parent_of(command.path) or command.path)


def _change_delegation(command: delegations.OnDelegation, tx: Tx, token: TokenRow) -> None:
    if (row := tx.get(DelegationRow, command.id)) is None:
        return token.scope.require("spend", command.path)
    above = place_above(tx, row)
    if not token.scope.allows("manage", above.path):
        if not (token.scope.allows("spend", above.path) and is_party(row, token.actor)):
            raise Forbidden("Only the lead that made a delegation can extend or close it.")
        _stay_in_delegation(token, above)
    return None


def _ask(command: requests.Ask, tx: Tx, token: TokenRow) -> None:
    _take_room(tx, token, command.path, "call")


def _get_request(query: Any, tx: Tx, token: TokenRow) -> None:
    if not token.scope.sees("spend", requests.find_request(tx, query.id).envelope):
        raise token.scope.refusal(f"Request {query.id} is for another envelope")


def _decide_request(command: Any, tx: Tx, token: TokenRow) -> None:
    _get_request(command, tx, token)
    # More for a delegation comes out of the envelope that it stands in.
    place = find_place(tx, requests.find_request(tx, command.id).envelope)
    token.scope.require("manage", place.home.path)


def _start_effect(command: effect_start.StartEffect, tx: Tx, token: TokenRow) -> None:
    scope = token.scope
    scope.require("act", command.key)
    if command.claim:
        scope.require("claim", command.claim.name)
    for name, _ in command.records:
        scope.require_sight("write", name)
    for name, _ in command.facts:
        scope.require_sight("observe", name)
    if command.spend:
        _take_room(tx, token, command.spend[0])
    if command.rate:
        scope.require("throttle", command.rate.name)
    row = locked_effect(tx, command.key)
    if row and row.is_leased(tx.now) and command.runner == (row.verifier or row.runner):
        # Whoever names the running try is told to go ahead.
        is_own = is_party(row, token.actor) if row.verifier else row.actor == token.actor
        if not is_own:
            raise KeyConflict("Another agent's try has that runner. Name yours at random.")


def _own_run(command: effect_end.EndRun | effect_end.RenewRun, tx: Tx, token: TokenRow) -> None:
    """A run is described by its caller, so each thing that it names is checked."""
    run = command.run
    token.scope.require("act", run.key)
    if (row := locked_effect(tx, run.key)) is None:
        return
    calls_off = isinstance(command, effect_end.EndRun) and command.outcome == "not_done"
    never_landed = run.request not in (row.runner, row.verifier) and not (run.hold or run.claim)
    if not is_party(row, token.actor) and not (calls_off and never_landed):
        raise foreign_effect(row.actor)
    if run.request == row.runner and row.actor != token.actor:
        raise Forbidden(f"That run is {row.actor}'s. Report on your own.")
    if run.hold:
        _may_settle(tx, token, run.hold)
    if run.claim and (row.runner, row.claim, row.fence) != (run.request, run.claim, run.fence):
        token.scope.require("claim", run.claim)
        claim = tx.get(claims.ClaimRow, run.claim)
        for slot in claim.live(tx.now) if claim else ():
            if slot.fence == run.fence and slot.caller.actor != token.actor:
                raise Forbidden(f"The claim on {run.claim} is {slot.caller.actor}'s.")


def _manage_effect(command: Any, tx: Tx, token: TokenRow) -> None:
    if not token.scope.manages_key(command.key):
        token.scope.require("manage", command.key)


def _resolve(command: effect_end.Resolve, tx: Tx, token: TokenRow) -> None:
    _manage_effect(command, tx, token)
    if (row := locked_effect(tx, command.key)) and row.hold:
        _may_settle(tx, token, row.hold)


def _take_any(command: claims.TakeAny, tx: Tx, token: TokenRow) -> None:
    for name in command.names:
        token.scope.require("claim", name)


def _on_claim(command: Any, tx: Tx, token: TokenRow) -> None:
    token.scope.require("claim", command.proof.name)


def _write_record(command: records.WriteRecord, tx: Tx, token: TokenRow) -> None:
    token.scope.require("write", command.name)
    if command.claim:
        token.scope.require("claim", command.claim.name)


def _set_rate(command: rates.SetRate, tx: Tx, token: TokenRow) -> None:
    """Start-up code may repeat a limit as it stands."""
    tx.lock(rates.rate_lock(command.name))
    row = tx.get(rates.RateRow, command.name)
    if not (row and row.terms() == command.terms() and token.scope.sees("throttle", row.name)):
        token.scope.require("manage", command.name)


def _observe(command: facts.Observe, tx: Tx, token: TokenRow) -> None:
    token.scope.require("observe", command.name)
    for name, _ in command.based_on:
        token.scope.require_sight("observe", name)


def _note_activity(command: activity.NoteActivity, tx: Tx, token: TokenRow) -> None:
    if {*command.actors, *(tally.actor for tally in command.tallies)} - {token.actor}:
        raise Forbidden(f"Your token reports only for {token.actor}.")


def _own_token(operation: Any, tx: Tx, token: TokenRow) -> None:
    row = tx.get(TokenRow, operation.id or token.id)
    if row is None or token.id not in (row.id, *row.ancestors):
        raise Forbidden("That is neither your token nor one that was minted from it.")


GUARDS: dict[type, Guard] = {
    envelopes.SetEnvelopes: _set_envelopes,
    listings.PlanEnvelopes: _plan_envelopes,
    envelopes.TopUp: _needs("manage", "path"),
    holds.Reserve: _reserve,
    holds.Extend: _extend,
    settling.Commit: _settle,
    settling.Release: _settle,
    settling.Doubt: _settle,
    settling.Adjust: _adjust,
    settling.Book: _book,
    Reconcile: _needs("manage", "path"),
    RemoveBill: _needs("manage", "path"),
    PlanReconcile: _needs("manage", "path"),
    GetBillTerms: _needs("manage", "path"),
    granting.ReserveMetered: _reserve_metered,
    granting.ExtendMetered: _extend_metered,
    stopping.AskToStop: metered_guards.stops,
    stopping.ConfirmStop: metered_guards.vouches,
    stopping.TakeStop: metered_guards.reaps,
    stopping.RenewStop: metered_guards.reaps,
    stopping.PutOffStop: metered_guards.reaps,
    stopping.NoteReapers: metered_guards.reaps,
    metered.ListDue: metered_guards.reaps,
    metered.GetMetered: metered_guards.sees,
    metered.ListReapers: _sees_everything,
    AttachHold: _attach_hold,
    delegations.Delegate: _delegate,
    delegations.ExtendDelegation: _change_delegation,
    delegations.CloseDelegation: _change_delegation,
    freezes.SetFreeze: _needs("manage", "prefix"),
    freezes.Thaw: _needs("manage", "prefix"),
    requests.Ask: _ask,
    requests.Approve: _decide_request,
    requests.Deny: _decide_request,
    planning.GetRequest: _get_request,
    planning.GetBriefing: _sees("spend", "path"),
    planning.GetCurve: _sees("spend", "path"),
    GetStatus: _sees("spend", "path"),
    GetReport: _sees("spend", "path"),
    listings.GetEnvelope: _sees("spend", "path"),
    listings.GetDelegation: _sees("spend", "path"),
    listings.GetHold: _get_hold,
    listings.ListFreezes: _anyone,
    effect_start.StartEffect: _start_effect,
    effect_end.RenewRun: _own_run,
    effect_end.EndRun: _own_run,
    effect_end.Resolve: _resolve,
    effect_end.EraseResult: _manage_effect,
    shared.GetEffect: _sees("act", "key"),
    claims.Take: _needs("claim"),
    claims.TakeAny: _take_any,
    claims.RenewClaim: _on_claim,
    claims.ResumeClaim: _on_claim,
    claims.EndClaim: _on_claim,
    claims.Reopen: _needs("manage"),
    shared.GetClaim: _sees("claim"),
    records.WriteRecord: _write_record,
    records.DeleteRecord: _write_record,
    records.EraseRecord: _needs("manage"),
    shared.GetRecord: _sees("write"),
    shared.GetHistory: _sees("write"),
    rates.SetRate: _set_rate,
    rates.Throttle: _needs("throttle"),
    rates.BackOff: _needs("throttle"),
    shared.ConfirmTurn: _needs("throttle"),
    shared.GetRate: _sees("throttle"),
    facts.Observe: _observe,
    facts.AskToProbe: _needs("observe"),
    facts.TendProbe: _needs("observe"),
    shared.GetFact: _sees("observe"),
    loans.Borrow: _needs("borrow"),
    loans.RenewLoan: _needs("borrow"),
    loans.ReturnLoan: _needs("borrow"),
    loans.ReportRejection: _needs("borrow"),
    refreshing.StartRefresh: _needs("refresh"),
    refreshing.RenewRefresh: _needs("refresh"),
    refreshing.EndRefresh: _needs("refresh"),
    access.GetCredential: _sees("borrow"),
    **SOURCE_GUARDS,
    tokens.CreateToken: _anyone,
    tokens.RevokeToken: _own_token,
    access.GetToken: _own_token,
    access.ListTokens: _anyone,
    activity.NoteActivity: _note_activity,
    ReadJournal: _anyone,
    contention.GetContention: _sees_everything,
    actors.ListActors: _sees_everything,
    audit.RunAudit: _sees_everything,
}
