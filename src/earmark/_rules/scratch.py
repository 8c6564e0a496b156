"""Removes what a drill left in its scratch namespace. No other name can be removed."""

import re

from earmark._rules.activity import FrictionRow, PresenceRow
from earmark._rules.base import LEDGER_LOCK, Command, Locks, Row, Tx, rows_of
from earmark._rules.budgets.rows import (
    CounterRow,
    DelegatedPathRow,
    DelegationRow,
    EnvelopeRow,
    HoldRow,
)
from earmark._rules.history import JournalRow
from earmark._rules.shared.claims import ClaimRow
from earmark._rules.shared.effect_rows import EffectRow
from earmark._rules.shared.records import RecordRow, VersionRow
from earmark._rules.tokens import TokenRow
from earmark.errors import Invalid

SCRATCH = re.compile(r"earmark-drill-(\d{10})-[0-9a-f]{8}", re.ASCII)
"""With the second at which it began."""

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
    FrictionRow: "subject",
    JournalRow: "subject",
}


class NoteDrill(Command[None], frozen=True):
    """This comes first. SQLite would hand out the highest cursor again if that were deleted."""

    proved: int
    failed: int


class DropScratch(Command[None], frozen=True):
    name: str

    def likely_locks(self) -> Locks:
        return ((LEDGER_LOCK, True),)

    def repeats_safely(self) -> bool:
        return True


def note_drill(command: NoteDrill, tx: Tx) -> None:
    tx.emit("drill.ran", "*", {"proved": command.proved, "failed": command.failed})


def drop_scratch(command: DropScratch, tx: Tx) -> None:
    if not SCRATCH.fullmatch(command.name):
        raise Invalid("Only a drill's scratch namespace can be dropped.", field="name")
    tx.lock(LEDGER_LOCK)
    for kind, column in _NAME_COLUMNS.items():
        keys = [kind.key_of(row) for row in tx.stream(rows_of(kind, column)(command.name))]
        for row in tx.existing(keys):
            tx.delete(row)
