"""The step before an effect: the key, the claim, the versions, the money and the rate at once."""

from typing import Annotated, Literal, NamedTuple, Self

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from earmark._budgets.access import require_spending
from earmark._budgets.holds import Reserve, reserve
from earmark._budgets.parties import handed_to, is_party, joined_by
from earmark._budgets.places import find_hold, path_locks, tree_locks
from earmark._budgets.rows import HoldRow
from earmark._claims.rules import (
    ClaimRow,
    Lease,
    Proof,
    Take,
    claim_locks,
    held_slot,
    renew_if_held,
    take,
)
from earmark._core import args
from earmark._core.freezes import refuse_if_frozen
from earmark._core.operations import Command, operation
from earmark._core.results import Effect, HoldInfo
from earmark._core.rows import Key, Locks, TokenRow, Tx, refuse_if_used_up
from earmark._core.values.scopes import Scope
from earmark._core.values.times import SECOND, Micros, to_datetime
from earmark._effects.ending import Run, lapse_effect
from earmark._effects.events import EFFECT_STARTED, EFFECT_VERIFYING
from earmark._effects.keys import MAX_ALIASES, moved_to, other_keys
from earmark._effects.rows import EffectRow, Origin, effect_id, effect_lock, locked_effect
from earmark._facts.rules import FACTS_LOCK, FactRow, check_fact
from earmark._rates.rules import RateRow, Throttle, throttle
from earmark._records.rules import RecordRow, check_version, record_lock
from earmark.errors import Invalid, KeyConflict

MAX_UNCHANGED = 32
DELIVERY_TAKES = 2 * SECOND
"""For this long after an effect ends, its outcome may still be on the way to its first caller."""


class Reading(NamedTuple):
    """The version of a record or a fact that the caller has read."""

    name: args.Name
    version: args.Count


class Spend(NamedTuple):
    envelope: args.Name
    amount: args.Amount


class Start(Struct, frozen=True):
    outcome: Literal["run", "verify", "done", "wait", "again", "in_doubt", "moved"]
    """With "run", act. With "verify", ask the provider whether it happened. With "done", use the
    effect's result. With "wait", ask again later, and with "again", ask with a new `runner`. With
    "in_doubt", don't act, because it may have happened."""
    effect: Effect
    hold: HoldInfo | None = None
    lease: Lease | None = None
    """On the claim that it took for itself."""
    run: Run | None = None
    """With "run" and "verify": what to renew and to end."""
    moved_to: str | None = None
    """With "moved": the key to ask for instead."""
    differs: bool = False
    """The key's effect was started with another `fingerprint`."""

    def _redacted(self, scope: Scope) -> Self:
        hold = self.hold
        if hold and self.run and not scope.allows("spend", hold.envelope):
            raise scope.refusal("This effect holds money in another envelope")
        seen = hold if hold and scope.sees("spend", hold.envelope) else None
        return replace(self, effect=self.effect._redacted(scope), hold=seen)


class StartEffect(Command[Start], frozen=True):
    key: args.Key
    lease: args.Lease = 30 * SECOND
    claim: Take | Proof | None = None
    records: Annotated[tuple[Reading, ...], Meta(max_length=MAX_UNCHANGED)] = ()
    facts: Annotated[tuple[Reading, ...], Meta(max_length=MAX_UNCHANGED)] = ()
    spend: Spend | None = None
    rate: Annotated[Throttle | None, args.Without("wait")] = None
    idempotent: args.Duration | None = None
    can_verify: bool = False
    runner: args.Word | None = None
    """Names this try, so that the caller can call it off even if no answer comes."""
    origin: Origin | None = None
    aliases: Annotated[tuple[args.Key, ...], Meta(max_length=MAX_ALIASES)] = ()
    """Other spellings of the key. If an effect has one of them, that is the one meant."""
    labels: args.Labels = field(default_factory=dict)
    """For the hold of `spend`."""
    note: args.Note | None = None
    """For that hold, and for a person who must approve it. The default is the key."""
    details: args.Details | None = None
    """All that this person must see. It stays out of the journal."""
    needs_approval: bool = False
    """A person must approve `spend`, whatever its amount is."""
    fingerprint: args.Word | None = None
    """A digest of the call, which tells whether a repeat under this key is the same request."""
    window: args.Duration | None = None
    """An effect that was done longer ago than this runs again."""
    until_delivered: bool = False
    """It runs again once `effects/delivered` has said that its outcome arrived."""

    def __post_init__(self) -> None:
        if self.needs_approval and self.spend is None:
            raise Invalid("An approval is asked in an envelope, so give spend.", field="spend")

    def likely_locks(self) -> Locks:
        return tree_locks(self.spend[0]) if self.spend else ()

    def nested_locks(self) -> Locks:
        return path_locks(self.spend[0]) if self.spend else ()

    def own_locks(self) -> Locks:
        locks = [(effect_lock(self.key), True)]
        locks += [(effect_lock(key), False) for key in self._other_keys()]
        locks += [(record_lock(name), False) for name, _ in self.records]
        locks += claim_locks(self.claim.name) if self.claim else ()
        locks += [(FACTS_LOCK, False)] if self.facts else ()
        return (*locks, *(self.rate.own_locks() if self.rate else ()))

    def likely_rows(self, ledger_id: str) -> tuple[Key, ...]:
        keys: list[Key] = [(EffectRow, key) for key in (self.key, *self._other_keys())]
        keys += [(RecordRow, name) for name, _ in self.records]
        keys += [(FactRow, name) for name, _ in self.facts]
        keys += [(ClaimRow, self.claim.name)] if self.claim else ()
        keys += [(RateRow, self.rate.name)] if self.rate else ()
        return tuple(keys)

    def prefetch_group(self) -> str:
        return self.spend[0] if self.spend else ""

    def repeats_safely(self) -> bool:
        # A stored answer would be worse: it could say "run" after the lease has lapsed.
        return True

    def _other_keys(self) -> tuple[str, ...]:
        return other_keys(self.key, self.origin, self.aliases)


def guard_start_effect(command: StartEffect, tx: Tx, token: TokenRow) -> None:
    scope = token.scope
    for key in (command.key, *command.aliases):
        scope.require("act", key)
    if command.claim:
        scope.require("claim", command.claim.name)
    for name, _ in command.records:
        scope.require_read("write", name)
    for name, _ in command.facts:
        scope.require_read("observe", name)
    if command.spend:
        require_spending(tx, token, command.spend[0])
    if command.rate:
        scope.require("throttle", command.rate.name)
    row = locked_effect(tx, command.key)
    if row and row.is_leased(tx.now) and command.runner == (row.verifier or row.runner):
        # Whoever names the running try is told to go ahead.
        is_own = is_party(row, token.actor) if row.verifier else row.actor == token.actor
        if not is_own:
            raise KeyConflict("Another agent's attempt has that runner id. Use a random one.")


@operation("effects/start", guard=guard_start_effect, grant=True)
def start_effect(command: StartEffect, tx: Tx) -> Start:
    """Start an effect if all its conditions are met. Act only if `outcome` is `run`.

    The key, the claim, the versions, the budget and the rate limit are checked in one step.
    """
    row, runner = locked_effect(tx, command.key), command.runner or tx.request_id
    if moved := moved_to(tx, command.key, row, command.origin, command.aliases):
        return Start("moved", moved[1].info(tx.now, with_result=False), moved_to=moved[0])
    if row is None:
        return _run(tx, command, None)
    row = lapse_effect(tx, row)
    if _is_past(row, command, tx.now):
        return _run(tx, command, _as_new(tx, row), is_repeat=True)
    start = _start_again(command, tx, row, runner)
    return replace(start, differs=start.run is None and row.fingerprint != command.fingerprint)


def _is_past(row: EffectRow, command: StartEffect, now: Micros) -> bool:
    """Whether a call under its key is a new effect by now."""
    if row.is_leased(now) or row.state == "not_done" or row.runner == command.runner:
        return False
    if command.until_delivered and row.delivered:
        return True
    if command.window is None or not (row.state == "done" or command.until_delivered):
        return False
    return (row.finished_at or row.started_at) + command.window <= now


def _as_new(tx: Tx, row: EffectRow) -> EffectRow:
    """What the earlier one spent stays spent, and a hold in doubt stays in doubt."""
    id = effect_id(tx.ledger_id, row.key, row.attempt)
    return replace(row, id=id, state="not_done", reopened=row.attempt, hold=None)


def _start_again(command: StartEffect, tx: Tx, row: EffectRow, runner: str) -> Start:
    if row.state == "done":
        if command.until_delivered and 0 <= tx.now - (row.finished_at or 0) < DELIVERY_TAKES:
            return Start("wait", row.info(tx.now, with_result=False))
        return Start("done", row.replayed(tx.now))
    if row.is_leased(tx.now):
        if runner != (row.verifier or row.runner):
            return Start("wait", row.info(tx.now))
        # Its caller has not begun, and asks again so that it can with a whole lease.
        tx.put(row := replace(row, lease_until=tx.now + command.lease))
        if row.claim and row.fence and not row.verifier:
            renew_if_held(tx, row.claim, row.fence)
        return _granted(tx, "verify" if row.verifier else "run", row)
    if row.runner == runner:
        return Start("again", row.info(tx.now))  # This request is used up; the next one decides.
    # Once the clock has jumped back to before the first run, nobody knows how long ago that was.
    is_safe = 0 <= tx.now - row.first_started_at < (command.idempotent or 0)
    if row.state == "not_done" or (is_safe and row.fingerprint == command.fingerprint):
        return _run(tx, command, row)
    if not command.can_verify:
        return Start("in_doubt", row.info(tx.now), _hold_of(tx, row))
    refuse_if_used_up(tx)
    parties = joined_by(row, tx.caller.actor)
    row = replace(row, verifier=runner, lease_until=tx.now + command.lease, parties=parties)
    tx.put(row)
    tx.emit(EFFECT_VERIFYING, row.key, {"attempt": row.attempt})
    return _granted(tx, "verify", row)


def _run(
    tx: Tx, command: StartEffect, earlier: EffectRow | None, *, is_repeat: bool = False
) -> Start:
    refuse_if_used_up(tx)
    claim, caller = command.claim, tx.caller
    tx.about = claim.name if claim else next((name for name, _ in command.records), None)
    refuse_if_frozen(tx, command.key, is_key=True)
    lease = None
    if isinstance(claim, Take):
        lease = take(claim, tx)
    elif claim is not None:
        held_slot(tx, claim)
        refuse_if_frozen(tx, claim.name)
    for name, version in command.records:
        tx.lock(record_lock(name), exclusive=False)
        refuse_if_frozen(tx, name)
        check_version(tx, name, version)
    for name, version in command.facts:
        check_fact(tx, name, version)
    in_doubt = earlier if earlier and earlier.state == "in_doubt" else None
    # Pruning forgets a delivered effect. Its provider or its approval may still know its id.
    salt = tx.now if command.until_delivered else 0
    id = earlier.id if earlier else effect_id(tx.ledger_id, command.key, salt)
    hold = _money(tx, command, id, _hold_of(tx, in_doubt) if in_doubt else None)
    if command.rate is not None:
        throttle(command.rate, tx)

    row = EffectRow(
        key=command.key,
        id=id,
        state="running",
        attempt=earlier.attempt + 1 if earlier else 1,
        runner=command.runner or tx.request_id,
        actor=caller.actor,
        host=caller.host,
        pid=caller.pid,
        started_at=tx.now,
        first_started_at=in_doubt.first_started_at if in_doubt else tx.now,
        lease_until=tx.now + command.lease,
        about=tx.about,
        hold=hold.id if hold else None,
        claim=claim.name if claim else None,
        fence=lease.fence if lease else None,
        doubted=in_doubt is not None,
        cleared=earlier.cleared if earlier else 0,
        alerted_late=earlier.alerted_late if earlier else (),
        result_state=in_doubt.result_state if in_doubt else "none",
        parties=handed_to(earlier, caller.actor) if earlier else (),
        origin=command.origin or (earlier.origin if earlier else None),
        reopened=earlier.reopened if earlier else 0,
        fingerprint=command.fingerprint,
        delivered=False if command.until_delivered else None,
    )
    tx.put(row)
    data = {"attempt": row.attempt, "hold": row.hold, "claim": row.claim}
    tx.emit(EFFECT_STARTED, row.key, data | {"repeat": True} if is_repeat else data)
    return _granted(tx, "run", row, lease)


def _money(tx: Tx, command: StartEffect, id: str, kept: HoldInfo | None) -> HoldInfo | None:
    """A rerun of an effect in doubt is the same purchase, so it goes on with the same hold."""
    if kept is not None and kept.state != "released":
        for path in (kept.envelope, *kept.also):
            refuse_if_frozen(tx, path)
        return kept
    if command.spend is None:
        return None
    asked = Reserve(
        *command.spend,
        key=None,
        kind=None,
        note=command.note or command.key,
        labels=command.labels,
        ttl=None,
        effect=(command.key, id),
        needs_approval=command.needs_approval,
        details=command.details,
    )
    return reserve(asked, tx)


def _granted(
    tx: Tx, outcome: Literal["run", "verify"], row: EffectRow, lease: Lease | None = None
) -> Start:
    if lease is None and outcome == "run" and row.claim and row.fence and row.lease_until:
        lease = Lease(row.claim, row.fence, row.lease_until - tx.now, to_datetime(row.lease_until))
    if hold := _hold_of(tx, row):
        stored = tx.need(HoldRow, hold.id)
        tx.put(replace(stored, parties=joined_by(stored, tx.caller.actor)))
    money = (hold.id, hold.envelope) if hold else (None, None)
    claim = (lease.name, lease.fence) if lease else (None, None)
    run = Run(row.key, row.verifier or row.runner, row.attempt, *money, *claim)
    return Start(outcome, row.info(tx.now), hold, lease, run)


def _hold_of(tx: Tx, row: EffectRow) -> HoldInfo | None:
    if row.hold is None:
        return None
    hold, place = find_hold(tx, row.hold)
    return hold.info(place.unit, tx.now)
