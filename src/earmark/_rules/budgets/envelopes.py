"""Creating and changing envelopes, and topping them up."""

from decimal import Decimal
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict, replace

from earmark._results import Envelope, Limit
from earmark._rules.base import Columns, Command, Locks, Lookup, Tx
from earmark._rules.budgets.counting import counter_facts, read_counter
from earmark._rules.budgets.delegations import occupied
from earmark._rules.budgets.places import delegation_at, find_place, lock_tree, tree_locks
from earmark._rules.budgets.recount import store_envelope
from earmark._rules.budgets.rows import ALL_ACTORS, EnvelopeRow
from earmark._rules.budgets.scans import EnvelopesUnder
from earmark._rules.metered.accrual import follow_calendar
from earmark._values.amounts import Units, amount_text, plain
from earmark._values.names import parent_of, root_of
from earmark._values.periods import Period
from earmark.errors import Invalid, NotFound

MAX_ENVELOPES_AT_ONCE = 1000


class Settings(Struct, frozen=True):
    """What to change on one envelope. None for `unit` or `tz` means: inherit it."""

    path: str
    cap: Units | UnsetType | None = UNSET
    unit: str | UnsetType | None = UNSET
    period: Period | UnsetType | None = UNSET
    tz: str | UnsetType | None = UNSET
    max_hold: Units | UnsetType | None = UNSET
    limits: tuple[Limit, ...] | UnsetType = UNSET
    enforce: bool | UnsetType = UNSET
    alert_at: tuple[Decimal, ...] | UnsetType = UNSET
    pad: str | UnsetType | None = UNSET


class Change(Struct, frozen=True):
    before: Envelope | None
    after: Envelope


class SetEnvelopes(Command[list[Change]], frozen=True):
    settings: tuple[Settings, ...]
    only_if_missing: bool = False

    def likely_locks(self) -> Locks:
        return tuple({lock for each in self.settings for lock in tree_locks(each.path)})

    def repeats_safely(self) -> bool:
        return self.only_if_missing


class TopUp(Command[None], frozen=True):
    path: str
    amount: Units
    reason: str | None
    period: Period | Literal["own"] | None
    actor: str | None

    def likely_locks(self) -> Locks:
        return tree_locks(self.path)


class _Id(Columns, frozen=True):
    id: str


class AnyUse(Lookup[_Id], frozen=True):
    sql_name = "any_use"
    returns = _Id

    root: str


def set_envelopes(command: SetEnvelopes, tx: Tx) -> list[Change]:
    if len(command.settings) > MAX_ENVELOPES_AT_ONCE:
        raise Invalid(f"Set at most {MAX_ENVELOPES_AT_ONCE:,} envelopes at once.", field="settings")
    in_order = sorted(command.settings, key=lambda each: each.path)  # Parents come first.
    for each in in_order:
        lock_tree(tx, each.path)
    befores = [tx.get(EnvelopeRow, each.path) for each in in_order]
    for each, before in zip(in_order, befores, strict=True):
        if before is None or not command.only_if_missing:
            _set(tx, each)
    if not command.only_if_missing:  # Last, as a recount sees none of this rule's own holds.
        for root in dict.fromkeys(root_of(each.path) for each in in_order):
            follow_calendar(tx, root)
    return [
        Change(before.info() if before else None, tx.need(EnvelopeRow, each.path).info())
        for each, before in zip(in_order, befores, strict=True)
    ]


def _set(tx: Tx, settings: Settings) -> None:
    before, parent = tx.get(EnvelopeRow, settings.path), _parent(tx, settings.path)
    if before is None and (sub := delegation_at(tx, settings.path)) and sub.is_live(tx.now):
        raise occupied(tx, sub, tx.need(EnvelopeRow, sub.root).unit)
    base, inherited = before or EnvelopeRow(settings.path), parent or EnvelopeRow("")
    given: dict[str, Any] = {k: v for k, v in asdict(settings).items() if v is not UNSET}
    given["unit"] = _unit(tx, settings, before, parent)
    inherits_tz = base.inherits_tz if settings.tz is UNSET else settings.tz is None
    if inherits_tz:
        given["tz"] = inherited.tz
    after = replace(base, inherits_tz=inherits_tz, **given)
    if after == before:
        return
    tx.emit("envelope.set", after.path, plain(after.info()))
    store_envelope(tx, before, after)
    if before and (before.unit, before.tz) != (after.unit, after.tz):
        for below in tx.scan(EnvelopesUnder(after.path)):
            if parent_of(below.path) == after.path:
                _set(tx, Settings(below.path))


def _parent(tx: Tx, path: str) -> EnvelopeRow | None:
    parent_path = parent_of(path)
    if parent_path is None:
        return None
    if parent := tx.get(EnvelopeRow, parent_path):
        return parent
    # Creating it in passing would let a typo in the path escape the real parent's cap.
    raise NotFound(
        f"{path} needs the envelope {parent_path} above it. Check the spelling, or create that "
        "first; without a cap it only tracks.",
        name=parent_path,
    )


def _unit(
    tx: Tx, settings: Settings, before: EnvelopeRow | None, parent: EnvelopeRow | None
) -> str:
    standing = parent or before
    unit = settings.unit or (standing or EnvelopeRow("")).unit
    if standing is None or unit.casefold() == standing.unit.casefold():
        return unit if standing is None else standing.unit
    if parent is not None:
        raise Invalid(
            f"{settings.path} counts in {parent.unit}, like {parent.path} above it. "
            f"Start a tree of its own for {unit}.",
            field="unit",
        )
    if list(tx.stream(AnyUse(settings.path))):
        raise Invalid(
            f"{settings.path} has a history in {standing.unit}, so its unit can't become {unit}. "
            "Create a new envelope for that.",
            field="unit",
        )
    return unit


def top_up(command: TopUp, tx: Tx) -> None:
    lock_tree(tx, command.path)
    place = find_place(tx, command.path)
    if place.delegations:
        raise Invalid(f"{command.path} is a delegation. Extend it instead.", field="path")
    envelope = place.home
    period = envelope.period if command.period == "own" else command.period
    for ceiling in envelope.ceilings:
        wanted = (ceiling.period, ceiling.per_actor) == (period, command.actor is not None)
        if wanted and ceiling.cap is not None:
            counter = read_counter(tx, envelope, ceiling, tx.now, command.actor or ALL_ACTORS)
            tx.put(replace(counter, top_up=counter.top_up + command.amount))
            data = {"amount": amount_text(command.amount), "reason": command.reason}
            tx.emit("envelope.topped_up", envelope.path, counter_facts(counter) | data)
            return
    raise Invalid(
        f"{command.path} has no {'per-actor ' if command.actor else ''}cap "
        f"{f'per {period}' if period else 'for good'} to top up. "
        f"`earmark status {command.path}` shows its limits; pick one by period and actor.",
        field="period",
    )
