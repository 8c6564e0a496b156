"""Holds that need a person's approval: asking for it, and using it once."""

from functools import partial
from typing import Literal

import msgspec
from msgspec.structs import replace

from earmark._budgets import refusals
from earmark._budgets.events import ALERT_BUDGET_REQUEST, REQUEST_USED
from earmark._budgets.gauges import Gauge
from earmark._budgets.places import Place, find_place
from earmark._budgets.results import BudgetRequest, RequestChange, RequestState
from earmark._budgets.rows import Labels
from earmark._core.rows import Caller, Row, RunFirst, Scan, Tx
from earmark._core.values.amounts import Units, amount_text, maybe_decimal, show_units, to_decimal
from earmark._core.values.digests import json_digest
from earmark._core.values.times import Micros, maybe_datetime, to_datetime

MAX_PENDING = 100
"""Of one actor in one envelope, so that an agent in a loop can't bury the people who approve."""


class Purpose(msgspec.Struct, frozen=True, gc=False):
    """Which hold asks for room, and what for."""

    hold: str
    key: str | None
    kind: str | None
    note: str | None
    already_held: Units = 0
    needs_approval: bool = False
    """Whatever its amount is."""
    effect_id: str | None = None
    """Of the effect that it pays for, whose next run may use the same approval."""
    details: str | None = None


class RequestRow(Row, frozen=True):
    table = "requests"
    key_columns = ("id",)

    id: str
    envelope: str
    amount: Units
    unit: str
    reason: str
    actor: str
    asked_at: Micros
    state: RequestState = "pending"
    granted: Units | None = None
    raised: tuple[str, ...] = ()
    note: str | None = None
    decided_by: str | None = None
    decided_at: Micros | None = None
    delegation: str | None = None
    labels: Labels = msgspec.field(default_factory=dict)
    also: tuple[str, ...] = ()
    spend: str | None = None
    """A digest of the one spend that it is for. None if it asks for more room."""
    token: str | None = None
    """The id of the token that asked, unless the caller had all rights."""
    changes: tuple[RequestChange, ...] = ()
    expires_at: Micros | None = None
    used_by: str | None = None
    effect_id: str | None = None
    details: str | None = None

    def is_open(self, now: Micros) -> bool:
        return self.state == "pending" or now < (self.expires_at or 0)

    def info(self) -> BudgetRequest:
        return BudgetRequest(
            id=self.id,
            envelope=self.envelope,
            amount=to_decimal(self.amount),
            unit=self.unit,
            reason=self.reason,
            actor=self.actor,
            state=self.state,
            asked_at=to_datetime(self.asked_at),
            granted=maybe_decimal(self.granted),
            raised=self.raised,
            note=self.note,
            decided_by=self.decided_by,
            decided_at=maybe_datetime(self.decided_at),
            kind="spend" if self.spend else "room",
            labels=self.labels.copy(),
            changes=self.changes,
            expires_at=maybe_datetime(self.expires_at),
            used_by=self.used_by,
            details=self.details,
        )


class OpenRequests(Scan[RequestRow], frozen=True):
    """Those that wait for an answer, or whose answer still stands."""

    sql_name = "open_requests"
    returns = RequestRow
    standing = False

    envelope: str
    actor: str

    def matches(self, row: RequestRow, now: Micros) -> bool:
        return (row.envelope, row.actor) == (self.envelope, self.actor) and row.is_open(now)


def new_request(tx: Tx, id: str, place: Place, amount: Units, reason: str) -> RequestRow:
    return RequestRow(
        id=id,
        envelope=place.path,
        amount=amount,
        unit=place.unit,
        reason=reason,
        actor=tx.caller.actor,
        asked_at=tx.now,
        delegation=place.delegation,
        labels=place.labels or {},
        also=place.also_paths,
        token=tx.token.id if tx.token else None,
    )


def store_request(tx: Tx, row: RequestRow, caller: Caller) -> None:
    for path in (row.envelope, *row.also):  # The hold that was refused may be their first use.
        find_place(tx, path, create=True)
    tx.put(row)
    data = {"amount": amount_text(row.amount), "unit": row.unit, "reason": row.reason}
    kind = {"kind": "spend"} if row.spend else {}
    tx.emit(ALERT_BUDGET_REQUEST, row.envelope, data | kind, row.id, caller)


def settings_in_the_way(place: Place, amount: Units) -> list[RequestChange]:
    """What an approval must let a hold of this amount past."""
    kinds: tuple[Literal["max_hold", "approve_above"], ...] = ("max_hold", "approve_above")
    return [
        RequestChange(envelope.path, kind, to_decimal(amount))
        for envelope in place.binding
        for kind in kinds
        if envelope.enforce and (most := getattr(envelope, kind)) is not None and most < amount
    ]


def _asked_for(place: Place, purpose: Purpose, amount: Units) -> list[RequestChange]:
    return [RequestChange(place.home.path, "call", to_decimal(amount))] * purpose.needs_approval


def find_approval(tx: Tx, place: Place, purpose: Purpose, amount: Units) -> RequestRow | None:
    """The smallest that admits this hold. A retry under its key may use the same one again."""
    if not (needed := settings_in_the_way(place, amount) + _asked_for(place, purpose, amount)):
        return None

    def admits(row: RequestRow) -> bool:
        lifted = {(each.envelope, each.kind): each.amount for each in row.changes}
        is_retry = row.used_by == purpose.hold or (row.effect_id or "") == purpose.effect_id
        is_unused = row.state == "approved" and (row.used_by is None or is_retry)
        return is_unused and all(
            lifted.get((each.envelope, each.kind), -1) >= each.amount for each in needed
        )

    fitting = filter(admits, _requests_for(tx, place, purpose))
    return min(fitting, key=lambda row: (row.used_by is None, row.granted, row.id), default=None)


def use_approval(tx: Tx, row: RequestRow, purpose: Purpose) -> None:
    if row.used_by != purpose.hold:
        tx.put(replace(row, used_by=purpose.hold, effect_id=purpose.effect_id))
        tx.emit(REQUEST_USED, row.envelope, {"hold": purpose.hold}, row.id)


def ask_for_approval(
    tx: Tx, place: Place, purpose: Purpose, own: Gauge, extra: Units, free: Units
) -> Exception:
    """What to raise for a hold that wants `extra` more, where only `free` needs no approval."""
    amount = purpose.already_held + extra
    refusal = partial(refusals.needs_approval, place, own, extra, free)
    for row in _requests_for(tx, place, purpose):
        if not row.spend or row.used_by or amount < row.amount:
            continue
        if row.state == "pending" and amount == row.amount:
            return refusal(
                f"Request {row.id} waits for their answer. Repeat this call unchanged once it is "
                "approved.",
                request=row.id,
            )
        if row.state == "denied" or (row.granted or row.amount) < row.amount:
            only = f"approved only {show_units(row.granted or 0, row.unit)} of"
            answer = f"{row.decided_by} {'denied' if row.state == 'denied' else only} request"
            why = f": {row.note}" if row.note else "."
            return refusal(f"{answer} {row.id}{why}", request=row.id, denied=True)
    requests = tx.scan(OpenRequests(place.path, tx.caller.actor))
    if sum(row.state == "pending" for row in requests) >= MAX_PENDING:
        return refusal(f"You have {MAX_PENDING} requests pending here already. Wait for them.")
    id = "r_" + json_digest((tx.request_id, tx.now, amount_text(amount)))
    reason = purpose.note or purpose.key or purpose.kind or ""
    row = replace(
        new_request(tx, id, place, amount, reason),
        spend=_spend(place, purpose),
        details=purpose.details,
        changes=tuple(_asked_for(place, purpose, amount)),
    )
    # The request must stand although the hold is refused.
    return RunFirst(partial(store_request, row=row, caller=tx.caller))


def _requests_for(tx: Tx, place: Place, purpose: Purpose) -> list[RequestRow]:
    return [
        row
        for row in tx.scan(OpenRequests(place.path, tx.caller.actor))
        if row.delegation == place.delegation
        and row.spend in (None, _spend(place, purpose))
        and row.labels.items() <= (place.labels or {}).items()
    ]


def _spend(place: Place, purpose: Purpose) -> str:
    return json_digest((purpose.key, purpose.kind, purpose.note, place.labels, place.also_paths))
