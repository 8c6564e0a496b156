"""Claims: a name that only so many may work on at once, each under a lease and with a fence."""

from datetime import datetime
from hashlib import blake2b
from typing import Annotated, Any, TypeAlias

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from earmark._claims.events import (
    CLAIM_DONE,
    CLAIM_LAPSED,
    CLAIM_RELEASED,
    CLAIM_REOPENED,
    CLAIM_RESUMED,
    CLAIM_TAKEN,
)
from earmark._claims.results import ClaimStatus
from earmark._core import args
from earmark._core.floors import floor_of
from earmark._core.freezes import freezes_on, refuse_if_frozen
from earmark._core.guards import needs
from earmark._core.operations import Command, operation
from earmark._core.results import ClaimHolder
from earmark._core.rows import Caller, Key, Locks, Row, TokenRow, Tx, refuse_if_used_up
from earmark._core.values.names import MAX_WORD_BYTES, parse_word
from earmark._core.values.times import MINUTE, Micros, show_time, to_datetime
from earmark.errors import ClaimLost, Invalid, Taken

MAX_SLOTS = 1000
MAX_NAMES_AT_ONCE = 256
ALL_CLAIMS_LOCK = "claims"
"""Choosing among many names takes this exclusively, instead of a lock for each."""


class Slot(Struct, frozen=True, gc=False):
    fence: int
    secret_hash: str
    caller: Caller
    slots: int
    lease: int
    since: Micros
    expires_at: Micros
    ends_at: Micros | None
    """No renewal goes past this."""
    request: str = ""
    """By this, a first try that arrives after its resend finds the slot that it has already."""

    def holder(self) -> ClaimHolder:
        who, since = self.caller, to_datetime(self.since)
        return ClaimHolder(
            who.actor, who.host, who.pid, self.fence, since, to_datetime(self.expires_at)
        )


class ClaimRow(Row, frozen=True):
    """Pruning removes it only if it isn't done, and leaves a floor for the next fence."""

    table = "claims"
    key_columns = ("name",)

    name: str
    fence: int = 0
    holders: tuple[Slot, ...] = ()
    done_by: str | None = None
    done_at: Micros | None = None
    given_up: tuple[int, ...] = ()
    """The last few fences that ended on purpose, perhaps in a process that resumed them."""

    def live(self, now: Micros) -> list[Slot]:
        return [slot for slot in self.holders if now < slot.expires_at]

    def admits(self, slots: int, now: Micros) -> bool:
        """Where callers disagree on the number of slots, the strictest is obeyed."""
        live = self.live(now)
        return self.done_by is None and len(live) < min([slots, *(slot.slots for slot in live)])

    def info(self, now: Micros) -> ClaimStatus:
        holders = tuple(slot.holder() for slot in self.live(now))
        return ClaimStatus(self.name, self.fence, holders, self.done_by is not None, self.done_by)


_SHORTEST_SECRET = 16


def _claim_secret(value: Any, field: str) -> str:
    if not isinstance(value, str) or len(value) < _SHORTEST_SECRET or value != value.strip():
        raise Invalid(
            f"The {field} proves who holds a claim. Make it {_SHORTEST_SECRET} or more random "
            "characters.",
            field=field,
        )
    return parse_word(value, field)


_Secret: TypeAlias = Annotated[
    str, args.Parsed(args.text(MAX_WORD_BYTES, least=_SHORTEST_SECRET), _claim_secret)
]


class Terms(Struct, frozen=True):
    secret: _Secret
    lease: args.Lease = MINUTE
    slots: Annotated[int, Meta(ge=1, le=MAX_SLOTS)] = 1
    max_runtime: args.Duration | None = None


class Proof(Struct, frozen=True):
    """Shows that the caller holds a claim. An actor's name doesn't, since replicas share one."""

    name: args.Name
    fence: args.Positive
    secret: _Secret

    def __repr__(self) -> str:
        return f"<Proof of {self.name}, fence {self.fence}>"


class Lease(Struct, frozen=True):
    name: str
    fence: int
    length: int = field(name="lease_microseconds")
    expires_at: datetime


def claim_locks(name: str) -> Locks:
    return (ALL_CLAIMS_LOCK, False), (f"claim:{name}", True)


class Take(Command[Lease], frozen=True):
    name: args.Name
    terms: Terms

    def own_locks(self) -> Locks:
        return claim_locks(self.name)

    def likely_rows(self, ledger_id: str) -> tuple[Key, ...]:
        return ((ClaimRow, self.name),)

    def prefetch_group(self) -> str:
        return ""

    def repeats_safely(self) -> bool:
        return True


class TakeAny(Command[Lease | None], frozen=True):
    names: Annotated[tuple[args.Name, ...], Meta(max_length=MAX_NAMES_AT_ONCE)]
    terms: Terms

    def own_locks(self) -> Locks:
        return ((ALL_CLAIMS_LOCK, True),)

    def likely_rows(self, ledger_id: str) -> tuple[Key, ...]:
        return tuple((ClaimRow, name) for name in self.names)

    def prefetch_group(self) -> str:
        return ""

    def repeats_safely(self) -> bool:
        return True


class _OnClaim(Command[Lease], frozen=True):
    proof: Annotated[Proof, args.Called("claim")]

    def own_locks(self) -> Locks:
        return claim_locks(self.proof.name)

    def likely_rows(self, ledger_id: str) -> tuple[Key, ...]:
        return ((ClaimRow, self.proof.name),)


class RenewClaim(_OnClaim, frozen=True):
    def repeats_safely(self) -> bool:
        return True


class ResumeClaim(_OnClaim, frozen=True):
    pass


class EndClaim(_OnClaim, frozen=True):
    done: bool = False


class Reopen(Command[bool], frozen=True):
    name: args.Name

    def own_locks(self) -> Locks:
        return claim_locks(self.name)


@operation("claims/take", guard=needs("claim"), grant=True)
def take(command: Take, tx: Tx) -> Lease:
    """Claim a name, with a random secret of your own that later proves the claim is yours."""
    row = _locked(tx, command.name)
    if own := _already_taken(tx, row, command.terms):
        return own
    refuse_if_frozen(tx, row.name)
    if not row.admits(command.terms.slots, tx.now):
        raise _taken(tx, row)
    return _grant(tx, row, command.terms)


def _guard_take_any(command: TakeAny, tx: Tx, token: TokenRow) -> None:
    for name in command.names:
        token.scope.require("claim", name)


@operation("claims/take-any", guard=_guard_take_any, grant=True)
def take_any(command: TakeAny, tx: Tx) -> Lease | None:
    """Claim the first of these names that is free. The answer is null if none is."""
    tx.lock(ALL_CLAIMS_LOCK)
    known: dict[str, ClaimRow] = {r.name: r for r in tx.existing(command.likely_rows(tx.ledger_id))}
    for row in known.values():
        if own := _already_taken(tx, row, command.terms):
            return own
    rows = (known.get(name) or ClaimRow(name) for name in command.names)
    frozen = None
    for row in rows:
        if row.admits(command.terms.slots, tx.now):
            if not freezes_on(tx, row.name):
                return _grant(tx, row, command.terms)
            frozen = frozen or row.name
    if frozen:
        refuse_if_frozen(tx, frozen)  # None would say that there is no work.
    return None


def _guard_on_claim(command: Any, tx: Tx, token: TokenRow) -> None:
    token.scope.require("claim", command.proof.name)


@operation("claims/renew", guard=_guard_on_claim, queue="heartbeat")
def renew_claim(command: RenewClaim, tx: Tx) -> Lease:
    """Renew a claim's lease."""
    row, slot = held_slot(tx, command.proof)
    return _lease(row.name, _renew(tx, row, slot))


@operation("claims/resume", guard=_guard_on_claim, rate_limited=False)
def resume_claim(command: ResumeClaim, tx: Tx) -> Lease:
    """Continue with a claim in another process."""
    row, slot = held_slot(tx, command.proof)
    tx.emit(CLAIM_RESUMED, row.name, {"fence": slot.fence})
    return _lease(row.name, _renew(tx, row, replace(slot, caller=tx.caller)))


@operation("claims/end", guard=_guard_on_claim, rate_limited=False)
def end_claim(command: EndClaim, tx: Tx) -> Lease:
    """Release a claim, or mark its work done."""
    row, slot = held_slot(tx, command.proof)
    _vacate(tx, row, slot, done=command.done)
    return _lease(row.name, replace(slot, expires_at=tx.now))


@operation("claims/reopen", guard=needs("manage"))
def reopen(command: Reopen, tx: Tx) -> bool:
    """Let a name that is done be claimed again."""
    row = _locked(tx, command.name)
    if row.done_by is not None:
        tx.put(replace(row, done_by=None, done_at=None))
        tx.emit(CLAIM_REOPENED, row.name, {})
    return row.done_by is not None


def held_slot(tx: Tx, proof: Proof) -> tuple[ClaimRow, Slot]:
    """Call this in the step that writes: a lease alone excludes nobody."""
    row = _locked(tx, proof.name)
    live = row.live(tx.now)
    for slot in live:
        if slot.fence == proof.fence and slot.secret_hash == _hashed(proof.secret):
            return row, slot
    now = (
        f"{live[-1].caller.actor} has it now, with fence {live[-1].fence}" if live else "It is free"
    )
    given_up = proof.fence in row.given_up
    raise ClaimLost(
        f"Your claim on {row.name} (fence {proof.fence}) "
        f"{'was given up' if given_up else 'has run out'}. "
        f"{f'{row.done_by} has marked it done' if row.done_by else now}. "
        "Stop, and read again before you go on.",
        name=row.name,
        fence=proof.fence,
        given_up=given_up,
        holders=tuple(slot.holder() for slot in live),
    )


def renew_if_held(tx: Tx, name: str, fence: int) -> None:
    row = _locked(tx, name)
    for slot in row.live(tx.now):
        if slot.fence == fence:
            _renew(tx, row, slot)


def release_if_held(tx: Tx, name: str, fence: int) -> None:
    row = _locked(tx, name)
    for slot in row.live(tx.now):
        if slot.fence == fence:
            _vacate(tx, row, slot, done=False)


def _locked(tx: Tx, name: str) -> ClaimRow:
    if not tx.owns(ALL_CLAIMS_LOCK):
        tx.lock(ALL_CLAIMS_LOCK, exclusive=False)
        tx.lock(f"claim:{name}")
    return tx.get(ClaimRow, name) or ClaimRow(name)


def _already_taken(tx: Tx, row: ClaimRow, terms: Terms) -> Lease | None:
    for slot in row.live(tx.now):
        is_repeat = tx.resent or slot.request == tx.request_id
        if is_repeat and slot.secret_hash == _hashed(terms.secret):
            return _lease(row.name, slot)
    return None


def _grant(tx: Tx, row: ClaimRow, terms: Terms) -> Lease:
    refuse_if_used_up(tx)
    live = row.live(tx.now)
    for lapsed in row.holders:
        if lapsed not in live:
            tx.emit(CLAIM_LAPSED, row.name, {"fence": lapsed.fence}, caller=lapsed.caller)
    slot = Slot(
        fence=(row.fence or floor_of(tx, ClaimRow)) + 1,
        secret_hash=_hashed(terms.secret),
        caller=tx.caller,
        slots=terms.slots,
        lease=terms.lease,
        since=tx.now,
        expires_at=tx.now + min(terms.lease, terms.max_runtime or terms.lease),
        ends_at=None if terms.max_runtime is None else tx.now + terms.max_runtime,
        request=tx.request_id,
    )
    tx.put(replace(row, fence=slot.fence, holders=(*live, slot)))
    tx.emit(CLAIM_TAKEN, row.name, {"fence": slot.fence, "slots": slot.slots})
    return _lease(row.name, slot)


def _renew(tx: Tx, row: ClaimRow, slot: Slot) -> Slot:
    expires_at = max(slot.expires_at, tx.now + slot.lease)
    slot = replace(slot, expires_at=min(expires_at, slot.ends_at or expires_at))
    tx.put(replace(row, holders=tuple(slot if s.fence == slot.fence else s for s in row.holders)))
    return slot


def _vacate(tx: Tx, row: ClaimRow, slot: Slot, *, done: bool) -> None:
    others = tuple(other for other in row.holders if other.fence != slot.fence)
    row = replace(row, holders=others, given_up=(slot.fence, *row.given_up[:7]))
    tx.put(replace(row, done_by=tx.caller.actor, done_at=tx.now) if done else row)
    tx.emit(CLAIM_DONE if done else CLAIM_RELEASED, row.name, {"fence": slot.fence})


def _lease(name: str, slot: Slot) -> Lease:
    return Lease(name, slot.fence, slot.lease, to_datetime(slot.expires_at))


def _hashed(secret: str) -> str:
    return blake2b(secret.encode(), digest_size=16).hexdigest()


def _taken(tx: Tx, row: ClaimRow) -> Taken:
    live = row.live(tx.now)
    if row.done_by is not None:
        why = (
            f"was marked done by {row.done_by} at {show_time(row.done_at or 0, tx.now)}. "
            "Pick other work, or reopen it."
        )
    else:
        first = live[0]
        others = f" and {len(live) - 1} more" if len(live) > 1 else ""
        why = (
            f"is taken by {first.caller.actor} (process {first.caller.pid} on {first.caller.host}, "
            f"since {show_time(first.since, tx.now)}){others}. Pick other work, or wait for it."
        )
    return Taken(
        f"{row.name} {why}",
        name=row.name,
        holders=tuple(slot.holder() for slot in live),
        done=row.done_by is not None,
        retry_at=None if row.done_by else to_datetime(min(slot.expires_at for slot in live)),
    )
