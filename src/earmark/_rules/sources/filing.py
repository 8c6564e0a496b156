"""Finds the envelope that a captured row counts in."""

from msgspec.structs import replace

from earmark._rules.base import Command, Tx
from earmark._rules.budgets.places import envelopes_down_to
from earmark._rules.sources.rows import (
    MAX_CHANGES,
    CapturedRow,
    FlaggedRows,
    SourceRow,
    find_source,
)
from earmark._rules.sources.totals import Totals
from earmark._values.names import MAX_DEPTH, is_under, quoted


class Refile(Command[str | None], frozen=True):
    """Moves rows to envelopes that didn't exist when they came. Answers the next `after`."""

    name: str
    after: str | None = None

    def habit(self) -> str:
        return f"source {self.name}"

    def repeats_safely(self) -> bool:
        return True


def filed(tx: Tx, source: SourceRow, row: CapturedRow) -> CapturedRow:
    """In the nearest envelope that exists, which is never outside the source's."""
    named = "".join(row.path or ()).rstrip("/") or source.envelope
    path = named if is_under(named, source.envelope) else f"{source.envelope}/{named}"
    envelope = envelopes_down_to(tx, "/".join(path.split("/")[: MAX_DEPTH + 1]))[-1].path
    problem = None if envelope == path else f"there is no envelope {quoted(path)}"
    if row.path is None:
        problem = "its envelope was never sent"
    flagged = bool(problem or row.bad_amount or row.bad_time)
    return replace(row, envelope=envelope, bad_path=problem, flagged=flagged)


def refile(command: Refile, tx: Tx) -> str | None:
    source = find_source(tx, command.name)
    found = list(tx.stream(FlaggedRows(source.name, source.truncated, command.after, MAX_CHANGES)))
    totals = Totals(tx, source)
    for row in tx.existing([*map(CapturedRow.key_of, found)]):
        totals.swap(row, filed(tx, source, row))
    totals.post()
    return found[-1].key if len(found) == MAX_CHANGES else None
