"""A bill as Parquet. Its cells are turned into text, so that one set of rules reads both kinds."""

import hashlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from earmark._bills.header import Header
from earmark._bills.layouts import recognise, unknown_layout
from earmark._bills.options import BillOptions
from earmark._bills.table import Table, unpacked
from earmark._bills.tallies import Tallies
from earmark._bills.workspace import Workspace

PART_ROWS = 125_000

_FILE = "read_parquet($file, hive_partitioning = false, file_row_number = true)"


class ParquetTable(Table):
    line_word = "row"

    def __init__(self, path: Path, options: BillOptions, workspace: Workspace) -> None:
        self.path, self._workspace = path, workspace
        # DuckDB may read only the scratch folder, and would take the user's path for a pattern.
        self._copy = workspace.folder / "bill.parquet"
        with unpacked(path) as (content, _), self._copy.open("wb") as copy:
            shutil.copyfileobj(content, copy)
        self._file = {"file": str(self._copy)}
        *columns, _ = workspace.run(f"DESCRIBE FROM {_FILE}", self._file)
        header = Header([name for name, *_ in columns])
        layout = recognise(header, [], options)
        if layout is None:
            raise unknown_layout(header, options.columns)
        self.layout = layout
        kinds = [kind for _, kind, *_ in columns]
        self.has_typed_amounts = kinds[layout.amount] != "VARCHAR"
        names = ", ".join(f"p{place}" for place in range(len(kinds)))
        self._lines = f"""
            SELECT position + 1 AS n, {", ".join(map(_as_text, range(len(kinds)), kinds))}
            FROM {_FILE} AS file({names}, position)
            WHERE position >= $start AND position < $end"""

    def fingerprint(self) -> bytes:
        with self._copy.open("rb") as copy:
            return hashlib.file_digest(copy, "sha256").digest()

    def feed(self, tallies: Tallies) -> Iterator[int]:
        [(rows,)] = self._workspace.run(f"SELECT count(*) FROM {_FILE}", self._file)
        size = self.path.stat().st_size
        for start in range(0, rows, PART_ROWS):
            tallies.add(self._lines, {**self._file, "start": start, "end": start + PART_ROWS})
            yield size * tallies.lines // rows

    def locate(self, number: int) -> tuple[int, list[str]]:
        values = {**self._file, "start": number - 1, "end": number}
        [(_, *cells)] = self._workspace.run(self._lines, values)
        return number, cells


def _as_text(place: int, kind: str) -> str:
    is_nested = kind.startswith(("MAP", "STRUCT"))
    value = f"to_json(p{place})" if is_nested else f"p{place}"
    return f"coalesce({value}::VARCHAR, '') AS c{place}"
