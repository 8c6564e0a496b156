"""Facts: what somebody saw, how and when, and until when it may be taken as true."""

from typing import Annotated, Literal, NamedTuple, Self

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from earmark._core import args
from earmark._core.floors import floor_of
from earmark._core.freezes import refuse_if_frozen
from earmark._core.guards import needs
from earmark._core.operations import Command, operation
from earmark._core.rows import Key, Locks, Row, TokenRow, Tx, refuse_if_used_up
from earmark._core.values.payloads import MAX_FACT_BYTES, from_json, same_json
from earmark._core.values.scopes import Scope
from earmark._core.values.times import MINUTE, SECOND, Micros, show_time, to_datetime
from earmark._facts.events import FACT_OBSERVED, FACT_PROBE_FAILED, FACT_PROBING
from earmark._facts.results import Fact, Observation
from earmark.errors import Invalid, Outdated, Stale

FACTS_LOCK = "facts"
"""One lock for all, since a diagnosis rests on a web of them and they change seldom."""

MAX_BASES = 32
_OBSERVERS_KEPT = 16
_MAX_FOUNDATIONS = 256


class StoredObservation(Struct, frozen=True, gc=False):
    value: str
    actor: str
    source: str
    observed_at: Micros
    expires_at: Micros
    based_on: tuple[tuple[str, int], ...]

    def info(self) -> Observation:
        times = to_datetime(self.observed_at), to_datetime(self.expires_at)
        return Observation(from_json(self.value), self.actor, self.source, *times)


class FactRow(Row, frozen=True):
    table = "facts"
    key_columns = ("name",)

    name: str
    version: int = 0
    sightings: tuple[StoredObservation, ...] = ()
    """The latest of each observer, newest first."""
    looks: int = 0
    """Observations and failed probes so far, by which a waiter knows that its probe has ended."""
    probe_failure: str | None = None
    prober: str | None = None
    probing_actor: str | None = None
    probe_until: Micros | None = None


class Lapse(NamedTuple):
    why: str
    rests_on: str | None = None


class _OnFact(Command[Fact], frozen=True):
    name: args.Name

    def own_locks(self) -> Locks:
        return ((FACTS_LOCK, True),)

    def likely_rows(self, ledger_id: str) -> tuple[Key, ...]:
        return ((FactRow, self.name),)


class Basis(NamedTuple):
    name: args.Name
    version: args.Count | None


class Observe(_OnFact, frozen=True):
    value: Annotated[str, args.json_value(MAX_FACT_BYTES)]
    source: args.Word = "not stated"
    ttl: args.Duration = 5 * MINUTE
    based_on: Annotated[tuple[Basis, ...], Meta(max_length=MAX_BASES)] = ()
    """With the versions that the observer read, if it passed them."""
    prober: args.Word | None = None


class ProbeTurn(Struct, frozen=True):
    outcome: Literal["fresh", "yours", "wait"]
    looks: int
    fact: Fact | None = None
    last_ttl: int | None = field(default=None, name="last_ttl_microseconds")
    probing_actor: str | None = None

    def _redacted(self, scope: Scope) -> Self:
        return replace(self, fact=self.fact and self.fact._redacted(scope))


class AskToProbe(Command[ProbeTurn], frozen=True):
    name: args.Name
    max_age: args.DurationOr0 | None
    prober: args.Word
    lease: args.Lease = 30 * SECOND
    waiting_since: args.Count | None = None
    """`looks` when this caller began to wait for another's probe."""

    def own_locks(self) -> Locks:
        return ((FACTS_LOCK, True),)

    def repeats_safely(self) -> bool:
        return True


class TendProbe(Command[bool], frozen=True):
    """Renews a probe's lease, or without a lease ends it. False if it has gone to another."""

    name: args.Name
    prober: args.Word
    lease: args.Lease | None
    failure: args.Word | None = None

    def own_locks(self) -> Locks:
        return ((FACTS_LOCK, True),)

    def repeats_safely(self) -> bool:
        return True


def _guard_observe(command: Observe, tx: Tx, token: TokenRow) -> None:
    token.scope.require("observe", command.name)
    for name, _ in command.based_on:
        token.scope.require_read("observe", name)


@operation("facts/observe", guard=_guard_observe)
def observe(command: Observe, tx: Tx) -> Fact:
    """Record a fact that you have observed, and its source."""
    tx.lock(FACTS_LOCK)
    refuse_if_frozen(tx, command.name)
    if any(name == command.name for name, _ in command.based_on):
        raise Invalid("A fact can't be based on itself.", field="based_on")
    based_on = tuple((name, check_fact(tx, name, read).version) for name, read in command.based_on)
    row = _row(tx, command.name)
    new = StoredObservation(
        command.value, tx.caller.actor, command.source, tx.now, tx.now + command.ttl, based_on
    )
    changed = bool(row.sightings) and not same_json(row.sightings[0].value, new.value)
    confirms = bool(row.sightings) and not changed and not why_lapsed(tx, row.sightings[0])
    others = [
        old
        for old in row.sightings
        if (old.actor, old.source) != (new.actor, new.source) and tx.now < old.expires_at
    ]
    row = replace(
        _without_probe(row) if command.prober == row.prober else row,
        version=(row.version or floor_of(tx, FactRow)) + (not confirms),
        sightings=(new, *others)[:_OBSERVERS_KEPT],
        looks=row.looks + 1,
        probe_failure=None,
    )
    tx.put(row)
    fact = fact_info(tx, row)
    data = {"source": new.source, "version": row.version, "expires_at": fact.expires_at}
    tx.emit(FACT_OBSERVED, row.name, data | {"changed": changed, "disputed": fact.disputed})
    return fact


@operation("facts/start-probe", guard=needs("observe"), grant=True)
def ask_to_probe(command: AskToProbe, tx: Tx) -> ProbeTurn:
    """Ask to be the one agent that probes a fact. You may be told to wait for another."""
    tx.lock(FACTS_LOCK)
    row = _row(tx, command.name)
    probed = command.waiting_since is not None and row.looks > command.waiting_since
    if probed and row.probe_failure:
        raise probe_failed(row.name, row.probe_failure)
    if not _why_outdated(tx, row, None if probed else command.max_age):
        return ProbeTurn("fresh", row.looks, fact_info(tx, row))
    if row.prober is None or (row.probe_until or 0) <= tx.now:
        refuse_if_used_up(tx)
        tx.emit(FACT_PROBING, row.name, {})
    elif row.prober != command.prober:
        return ProbeTurn("wait", row.looks, probing_actor=row.probing_actor)
    refuse_if_frozen(tx, row.name)
    until = tx.now + command.lease
    tx.put(replace(row, prober=command.prober, probing_actor=tx.caller.actor, probe_until=until))
    last_ttl = next((last.expires_at - last.observed_at for last in row.sightings), None)
    return ProbeTurn("yours", row.looks, last_ttl=last_ttl)


@operation("facts/tend-probe", guard=needs("observe"), queue="heartbeat")
def tend_probe(command: TendProbe, tx: Tx) -> bool:
    """Renew the lease on probing a fact, or end the probe if you pass no lease."""
    tx.lock(FACTS_LOCK)
    row = _row(tx, command.name)
    if row.prober != command.prober:
        return False
    if command.lease is not None:
        tx.put(replace(row, probe_until=tx.now + command.lease))
    elif command.failure is None:
        tx.put(_without_probe(row))
    else:
        tx.put(replace(_without_probe(row), looks=row.looks + 1, probe_failure=command.failure))
        tx.emit(FACT_PROBE_FAILED, row.name, {"cause": command.failure})
    return True


def check_fact(tx: Tx, name: str, read: int | None = None, max_age: int | None = None) -> FactRow:
    """The fact, if it is live and still at the version that was read."""
    tx.lock(FACTS_LOCK, exclusive=False)
    row = _row(tx, name)
    last = row.sightings[0] if row.sightings else None
    if lapse := _why_outdated(tx, row, max_age):
        seen = f" {last.actor} saw it at {show_time(last.observed_at, tx.now)}." if last else ""
        raise Outdated(
            f"{name} is not known now: {lapse.why}.{seen} Look again, and observe what you find.",
            name=name,
            actor=last.actor if last else None,
            source=last.source if last else None,
            observed_at=to_datetime(last.observed_at) if last else None,
            rests_on=lapse.rests_on,
        )
    if last and read not in (None, row.version):
        raise Stale(
            f"The fact {name} has moved on since you read it: {last.actor} observed it anew at "
            f"{show_time(last.observed_at, tx.now)} ({last.source}). Read it again and re-plan.",
            name=name,
            expected=read,
            version=row.version,
            actor=last.actor,
            updated_at=to_datetime(last.observed_at),
        )
    return row


def why_lapsed(tx: Tx, observation: StoredObservation) -> Lapse | None:
    if observation.expires_at <= tx.now:
        return Lapse(f"it expired at {show_time(observation.expires_at, tx.now)}")
    pending, checked = list(observation.based_on), set()
    while pending:
        name, version = basis = pending.pop()
        if basis not in checked:
            checked.add(basis)
            row = _row(tx, name)
            if row.version != version:
                return Lapse(f"it rests on {name}, which has changed", name)
            if row.sightings[0].expires_at <= tx.now:
                return Lapse(f"it rests on {name}, which has expired", name)
            if len(checked) > _MAX_FOUNDATIONS:
                return Lapse(f"it rests on more than {_MAX_FOUNDATIONS} facts, too many to check")
            pending += row.sightings[0].based_on
    return None


def fact_info(tx: Tx, row: FactRow) -> Fact:
    latest, *others = row.sightings
    disagreements = tuple(
        other.info()
        for other in others
        if not same_json(other.value, latest.value) and not why_lapsed(tx, other)
    )
    live = not why_lapsed(tx, latest)
    return Fact(
        name=row.name,
        value=from_json(latest.value) if live else None,
        actor=latest.actor,
        source=latest.source,
        observed_at=to_datetime(latest.observed_at),
        expires_at=to_datetime(latest.expires_at),
        version=row.version,
        based_on=tuple(name for name, _ in latest.based_on),
        live=live,
        disputed=bool(disagreements),
        disagreements=disagreements,
    )


def probe_failed(name: str, cause: str) -> Outdated:
    return Outdated(
        f"Could not tell whether {name} holds: its probe failed ({cause}). Try again later.",
        name=name,
    )


def _why_outdated(tx: Tx, row: FactRow, max_age: int | None) -> Lapse | None:
    if not row.sightings:
        return Lapse("nobody has observed it")
    latest = row.sightings[0]
    too_old = max_age is not None and tx.now - latest.observed_at >= max_age
    return why_lapsed(tx, latest) or (Lapse("it is older than your max_age") if too_old else None)


def _row(tx: Tx, name: str) -> FactRow:
    return tx.get(FactRow, name) or FactRow(name)


def _without_probe(row: FactRow) -> FactRow:
    return replace(row, prober=None, probing_actor=None, probe_until=None)
