"""Plans: settings that many envelopes share.

Each envelope has a copy of its plan's settings. So a change to a plan changes them all, in one
transaction that has the whole ledger to itself.
"""

from typing import Any

from msgspec import UNSET, Struct
from msgspec.structs import asdict, replace

from earmark._budgets.counting import read_counter
from earmark._budgets.envelopes import Change, change_envelopes
from earmark._budgets.events import PLAN_DELETED, PLAN_SET
from earmark._budgets.inheritance import find_plan
from earmark._budgets.results import Plan, PlanChange
from earmark._budgets.rows import ALL_ACTORS, CounterRow, EnvelopeRow, PlanRow
from earmark._budgets.settings import (
    AllPlans,
    AllSettings,
    PlanSettings,
    Settings,
    check_count,
    check_rollover,
)
from earmark._core import args
from earmark._core.guards import reads_everything
from earmark._core.operations import Command, Listing, Query, operation
from earmark._core.paging import page_of
from earmark._core.rows import LEDGER_LOCK, Locks, Scan, TokenRow, Tx, rows_of
from earmark._core.values.amounts import plain
from earmark._core.values.names import EVERYTHING
from earmark._core.values.times import Micros
from earmark._core.wording import counted
from earmark.errors import Invalid

_FULL_NAMED = 100


class Applied(Struct, frozen=True):
    """`envelopes` has those that were named and have changed."""

    plans: list[PlanChange]
    envelopes: list[Change]


class Apply(Command[Applied], frozen=True):
    plans: AllPlans = ()
    settings: AllSettings = ()

    def likely_locks(self) -> Locks:
        return ((LEDGER_LOCK, True),) if self.plans else ()


class PreviewApply(Query[Applied], frozen=True):
    is_dry_run = True

    plans: AllPlans = ()
    settings: AllSettings = ()


class GetPlan(Query[Plan], frozen=True):
    name: args.Word


class ListPlans(Listing[list[Plan]], frozen=True):
    limit: int | None = None


class DeletePlan(Command[bool], frozen=True):
    name: args.Word

    def likely_locks(self) -> Locks:
        return ((LEDGER_LOCK, True),)


class _EnvelopesUsing(Scan[EnvelopeRow], frozen=True):
    sql_name = "envelopes_using"
    returns = EnvelopeRow
    standing = False

    plan: str

    def matches(self, row: EnvelopeRow, now: Micros) -> bool:
        return self.plan in (row.plan, row.default_plan)


def _manages_everything(asked: Any, tx: Tx, token: TokenRow) -> None:
    token.scope.require("manage", EVERYTHING)


def _guard_apply(asked: Any, tx: Tx, token: TokenRow) -> None:
    if asked.plans:
        _manages_everything(asked, tx, token)
    for each in asked.settings:
        token.scope.require("manage", each.path)


@operation("apply", guard=_guard_apply, queue="slow")
def apply(command: Apply, tx: Tx, *, is_preview: bool = False) -> Applied:
    """Set plans and envelopes in one step. A plan's change reaches every envelope on it."""
    check_count(command.settings)
    if command.plans:
        tx.lock(LEDGER_LOCK)
    plans = {each.name: _set_plan(tx, each) for each in command.plans}
    members = {
        name: [row for row in tx.scan(_EnvelopesUsing(name)) if row.plan == name] for name in plans
    }
    reached = [
        Settings(row.path)
        for name, (before, after) in plans.items()
        for row in (members[name] if before != after else ())
    ]
    changes = change_envelopes(tx, [*reached, *command.settings], is_preview=is_preview)
    named = {each.path for each in command.settings}
    return Applied(
        [_outcome(tx, *plans[name], members[name]) for name in plans],
        [each for each in changes if each.after.path in named and not each.is_empty],
    )


@operation("apply/preview", guard=_guard_apply, queue="slow")
def preview_apply(query: PreviewApply, tx: Tx) -> Applied:
    """Show what setting these plans and envelopes would change, without changing anything."""
    return apply(Apply(query.plans, query.settings), tx, is_preview=True)


def _set_plan(tx: Tx, settings: PlanSettings) -> tuple[PlanRow | None, PlanRow]:
    before = tx.get(PlanRow, settings.name)
    given: dict[str, Any] = {k: v for k, v in asdict(settings).items() if v is not UNSET}
    after = replace(before or PlanRow(settings.name), **given)
    check_rollover(after)
    if after != before:
        tx.put(after)
        tx.emit(PLAN_SET, after.name, plain(after.info()))
    return before, after


def _outcome(
    tx: Tx, before: PlanRow | None, after: PlanRow, members: list[EnvelopeRow]
) -> PlanChange:
    rows = [
        (old, new) for old in members if (new := tx.need(EnvelopeRow, old.path)).plan == old.plan
    ]
    changed = [new for old, new in rows if new != old]
    tx.load_ahead(
        [(CounterRow, *x.counter_key(x.ceilings[0], tx.now, ALL_ACTORS)) for x in changed]
    )
    full = sorted(envelope.path for envelope in changed if _has_used_its_cap(tx, envelope))
    return PlanChange(
        before=before.info() if before else None,
        after=after.info(),
        envelopes=len(rows),
        changed=len(changed),
        full=len(full),
        some_full=tuple(full[:_FULL_NAMED]),
    )


def _has_used_its_cap(tx: Tx, envelope: EnvelopeRow) -> bool:
    own = envelope.ceilings[0]
    counter = read_counter(tx, envelope, own, tx.now)
    return own.cap is not None and counter.used >= max(1, own.cap + counter.top_up)


@operation("plans/get", guard=reads_everything)
def get_plan(query: GetPlan, tx: Tx) -> Plan:
    """Look up a plan."""
    return find_plan(tx, query.name).info()


@operation("plans/list", guard=reads_everything)
def list_plans(query: ListPlans, tx: Tx) -> list[Plan]:
    """List the plans."""
    return page_of(query, (row.info() for row in tx.stream(rows_of(PlanRow)())), query.limit)


@operation("plans/delete", guard=_manages_everything, queue="slow")
def delete_plan(command: DeletePlan, tx: Tx) -> bool:
    """Delete a plan that no envelope uses. The answer is false if there was none."""
    tx.lock(LEDGER_LOCK)
    if (plan := tx.get(PlanRow, command.name)) is None:
        return False
    if users := tx.scan(_EnvelopesUsing(plan.name)):
        raise Invalid(
            f"The plan {plan.name} is in use by {counted(len(users), 'envelope')}, such as "
            f"{users[0].path}. Move them to another plan first.",
            field="name",
        )
    tx.delete(plan)
    tx.emit(PLAN_DELETED, plan.name, {})
    return True
