"""The step before an effect: the key, the claim, the versions, the money and the rate at once."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from earmark._results import HoldInfo
from earmark._results.shared import Effect
from earmark._rules.base import Command, Key, Locks, Tx
from earmark._rules.budgets.holds import Reserve, reserve
from earmark._rules.budgets.places import find_hold, tree_locks
from earmark._rules.budgets.rows import HoldRow
from earmark._rules.freezes import refuse_if_frozen
from earmark._rules.parties import handed_to, joined_by
from earmark._rules.shared.claims import (
    ClaimRow,
    Lease,
    Proof,
    Take,
    claim_locks,
    held_slot,
    renew_if_held,
    take,
)
from earmark._rules.shared.effect_end import Run, lapse_effect
from earmark._rules.shared.effect_rows import EffectRow, effect_id, effect_lock, locked_effect
from earmark._rules.shared.facts import FACTS_LOCK, FactRow, check_fact
from earmark._rules.shared.rates import RateRow, Throttle, throttle
from earmark._rules.shared.records import RecordRow, check_version, record_lock
from earmark._values.amounts import Units
from earmark._values.times import to_datetime

MAX_UNCHANGED = 32


class Start(Struct, frozen=True):
    outcome: Literal["run", "verify", "done", "wait", "again", "in_doubt"]
    effect: Effect
    hold: HoldInfo | None = None
    lease: Lease | None = None
    """On the claim that it took for itself."""
    run: Run | None = None
    """With "run" and "verify": what to renew and to end."""


class StartEffect(Command[Start], frozen=True):
    key: str
    lease: int
    claim: Take | Proof | None = None
    records: tuple[tuple[str, int], ...] = ()
    facts: tuple[tuple[str, int], ...] = ()
    spend: tuple[str, Units] | None = None
    rate: Throttle | None = None
    idempotent: int | None = None
    can_verify: bool = False
    runner: str | None = None
    """Names this try, so that the caller can call it off even if no answer comes."""

    def likely_locks(self) -> Locks:
        return tree_locks(self.spend[0]) if self.spend else ()

    def own_locks(self) -> Locks:
        locks = [(effect_lock(self.key), True)]
        locks += [(record_lock(name), False) for name, _ in self.records]
        locks += claim_locks(self.claim.name) if self.claim else ()
        locks += [(FACTS_LOCK, False)] if self.facts else ()
        return (*locks, *(self.rate.own_locks() if self.rate else ()))

    def likely_rows(self, ledger_id: str) -> tuple[Key, ...]:
        keys: list[Key] = [(EffectRow, self.key)]
        keys += [(RecordRow, name) for name, _ in self.records]
        keys += [(FactRow, name) for name, _ in self.facts]
        keys += [(ClaimRow, self.claim.name)] if self.claim else ()
        keys += [(RateRow, self.rate.name)] if self.rate else ()
        return tuple(keys)

    def habit(self) -> str:
        return self.spend[0] if self.spend else ""

    def repeats_safely(self) -> bool:
        # A stored answer would be worse: it could say "run" after the lease has lapsed.
        return True


def start_effect(command: StartEffect, tx: Tx) -> Start:
    row, runner = locked_effect(tx, command.key), command.runner or tx.request_id
    if row is None:
        return _run(tx, command, None)
    row = lapse_effect(tx, row)
    if row.state == "done":
        return Start("done", row.info(tx.now))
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
    if row.state == "not_done" or 0 <= tx.now - row.first_started_at < (command.idempotent or 0):
        return _run(tx, command, row)
    if not command.can_verify:
        return Start("in_doubt", row.info(tx.now), _hold_of(tx, row))
    parties = joined_by(row, tx.caller.actor)
    row = replace(row, verifier=runner, lease_until=tx.now + command.lease, parties=parties)
    tx.put(row)
    tx.emit("effect.verifying", row.key, {"attempt": row.attempt})
    return _granted(tx, "verify", row)


def _run(tx: Tx, command: StartEffect, earlier: EffectRow | None) -> Start:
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
    hold = _money(tx, command, _hold_of(tx, in_doubt) if in_doubt else None)
    if command.rate is not None:
        throttle(command.rate, tx)

    row = EffectRow(
        key=command.key,
        id=effect_id(tx.ledger_id, command.key),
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
    )
    tx.put(row)
    data = {"attempt": row.attempt, "hold": row.hold, "claim": row.claim}
    tx.emit("effect.started", row.key, data)
    return _granted(tx, "run", row, lease)


def _money(tx: Tx, command: StartEffect, kept: HoldInfo | None) -> HoldInfo | None:
    """A rerun of an effect in doubt is the same purchase, so it goes on with the same hold."""
    if kept is not None and kept.state != "released":
        refuse_if_frozen(tx, kept.envelope)
        return kept
    if command.spend is None:
        return None
    return reserve(Reserve(*command.spend, None, None, command.key, {}, ttl=None), tx)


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
