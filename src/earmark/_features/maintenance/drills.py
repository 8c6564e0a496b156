"""What `earmark drill` asks of a ledger. It can remove only its own scratch namespace."""

from typing import Annotated, TypeAlias

from msgspec import Meta

from earmark._budgets.rows import CounterRow, DelegationRow, EnvelopeRow, HoldRow
from earmark._claims.rules import ClaimRow
from earmark._core import args
from earmark._core.access.tokens import DelegatedPathRow
from earmark._core.activity import PresenceRow
from earmark._core.events import event
from earmark._core.operations import Command, Query, operation
from earmark._core.rows import LEDGER_LOCK, Durability, Locks, Row, TokenRow, Tx, rows_of
from earmark._core.values.names import SCRATCH
from earmark._effects.rows import EffectRow
from earmark._features.maintenance.pruning import JournalRow
from earmark._records.rules import RecordRow, VersionRow
from earmark.errors import Invalid

DRILL_RAN = event(
    "drill.ran", None, lambda e: f"ran a drill: {e['proved']} proved, {e['failed']} failed"
)

_NAME_COLUMNS: dict[type[Row], str] = {
    EnvelopeRow: "path",
    CounterRow: "envelope",
    HoldRow: "root",
    DelegationRow: "root",
    DelegatedPathRow: "path",
    EffectRow: "key",
    ClaimRow: "name",
    RecordRow: "name",
    VersionRow: "name",
    TokenRow: "actor",
    PresenceRow: "actor",
    JournalRow: "subject",
}


_Drills: TypeAlias = Annotated[int, Meta(ge=0, le=1000)]


class NoteDrill(Command[None], frozen=True):
    """This comes first. SQLite would hand out the highest cursor again if that were deleted."""

    proved: _Drills
    failed: _Drills


class DropScratch(Command[None], frozen=True):
    name: args.Name

    def likely_locks(self) -> Locks:
        return ((LEDGER_LOCK, True),)

    def repeats_safely(self) -> bool:
        return True


@operation("drill/note")
def note_drill(command: NoteDrill, tx: Tx) -> None:
    """Record a drill's outcome in the journal."""
    tx.emit(DRILL_RAN, "*", {"proved": command.proved, "failed": command.failed})


@operation("drill/drop")
def drop_scratch(command: DropScratch, tx: Tx) -> None:
    """Remove a drill's scratch namespace."""
    if not SCRATCH.fullmatch(command.name):
        raise Invalid("Only a drill's scratch namespace can be dropped.", field="name")
    tx.lock(LEDGER_LOCK)
    for kind, column in _NAME_COLUMNS.items():
        keys = [kind.key_of(row) for row in tx.stream(rows_of(kind, column)(command.name))]
        for row in tx.existing(keys):
            tx.delete(row)


class GetDurability(Query[Durability], frozen=True):
    pass


@operation("drill/durability")
def get_durability(query: GetDurability, tx: Tx) -> Durability:
    """Show whether the store would survive a crash."""
    return tx.durability()
