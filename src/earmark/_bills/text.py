"""A bill as separated text.

DuckDB gets it in parts, as UTF-8 with one kind of line end. A part that is not just a block of
dated lines goes through `csv` first, which drops what is no charge and knows each line's number.
"""

import csv
import hashlib
import io
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from earmark._bills.header import Header
from earmark._bills.layouts import recognise, unknown_layout
from earmark._bills.options import BillOptions
from earmark._bills.summaries import is_charge, may_hide_summaries
from earmark._bills.table import Table, first_bytes, unpacked
from earmark._bills.tallies import Tallies
from earmark._bills.workspace import Rejected, Workspace
from earmark.errors import Invalid

PART_CHARACTERS = 8_000_000
_HEAD_CHARACTERS = 1_000_000
_HEAD_ROWS = 100
_SEPARATORS = ",;\t|"

# No cell is null: DuckDB would let surplus null cells pass, and a shifted row with them.
_LINES = r"""
    SELECT $before + row_number() OVER () AS n, *
    FROM read_csv(
        $part, columns = $columns, delim = $separator, quote = '"', escape = '"', new_line = '\n',
        nullstr = chr(13), header = false, auto_detect = false, hive_partitioning = false,
        buffer_size = 16000000
    )"""


class TextTable(Table):
    separator: str

    def __init__(self, path: Path, options: BillOptions, workspace: Workspace) -> None:
        self.path = path
        self._part = workspace.folder / "part.csv"
        self._encoding = options.encoding or json.detect_encoding(first_bytes(path))
        self._hash = hashlib.sha256()
        with self._opened() as (text, _):
            self._find_header(text.read(_HEAD_CHARACTERS), options)

    def fingerprint(self) -> bytes:
        return self._hash.digest()

    def feed(self, tallies: Tallies) -> Iterator[int]:
        with self._opened() as (text, file):
            self._hash.update("".join(islice(text, self._header_line)).encode())
            line = self._header_line
            while part := text.read(PART_CHARACTERS) + text.readline():
                line += self._add(part, text, line, tallies)
                yield file.tell()

    def locate(self, number: int) -> tuple[int, list[str]]:
        with self._opened() as (text, _):
            rows = self._rows(islice(text, self._header_line, None), self._header_line)
            charges = ((line, cells) for line, _, cells in rows if is_charge(cells, self.layout))
            return next(islice(charges, number - 1, None))

    @contextmanager
    def _opened(self) -> Iterator[tuple[TextIO, io.BufferedReader]]:
        # A stray byte in a description is harmless. In a cell that counts, it is refused later.
        with (
            unpacked(self.path) as (content, file),
            io.TextIOWrapper(content, self._encoding, errors="replace") as text,  # type: ignore[type-var]
        ):
            yield text, file

    def _find_header(self, head: str, options: BillOptions) -> None:
        if not head.strip():
            raise Invalid("It is empty. Export it again.", field="file")
        widest: tuple[int, list[str]] = (1, [])
        for separator in _SEPARATORS:
            rows = _leading_rows(head, separator)
            titles: list[str] = []
            for index, (line, cells) in enumerate(rows):
                try:
                    layout = recognise(Header(cells), titles, options) if len(cells) > 1 else None
                except Invalid as error:
                    raise self.fault_on(line, str(error), error.field) from None
                if layout:
                    self.layout, self.separator, self._header_line = layout, separator, line
                    self._width = self._width_of(cells for _, cells in rows[index + 1 :])
                    return
                titles.append(",".join(cells).strip(", "))
                widest = max(widest, (line, cells), key=lambda row: sum(map(bool, row[1])))
        cause = unknown_layout(Header(widest[1]), options.columns)
        raise self.fault_on(widest[0], str(cause), cause.field)

    def _width_of(self, rows: Iterable[list[str]]) -> int:
        """How many cells each line must have. A separator may end all lines, or only the header."""
        names = self.layout.header.names
        first = next((cells for cells in rows if is_charge(cells, self.layout)), names)
        surplus = first[len(names) :] + names[len(first) :]
        return len(names if "".join(surplus).strip() else first)

    def _add(self, part: str, rest: TextIO, after_line: int, tallies: Tallies) -> int:
        """Returns how many of the file's lines it took."""
        values = {
            "part": str(self._part),
            "columns": {f"c{place}": "VARCHAR" for place in range(self._width)},
            "separator": self.separator,
            "before": tallies.lines,
        }
        content = part.encode()
        self._hash.update(content)
        length = content.count(b"\n") + (not part.endswith("\n"))
        if not may_hide_summaries(part, self.layout):
            self._part.write_bytes(content)
            with suppress(Rejected):
                tallies.add(_LINES, values, must_be_dated=True)
                return length
        # A quoted cell may go on past the part's last line.
        lines = chain(io.StringIO(part), self._hashed(rest))
        length = self._write_charges(lines, after_line, after_line + length) - after_line
        tallies.add(_LINES, values)
        return length

    def _hashed(self, lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            self._hash.update(line.encode())
            yield line

    def _write_charges(self, lines: Iterable[str], after_line: int, until_line: int) -> int:
        with self._part.open("w", encoding="utf-8", newline="") as part:
            writer = csv.writer(part, delimiter=self.separator, lineterminator="\n")
            for first, last, cells in self._rows(lines, after_line):
                if is_charge(cells, self.layout):
                    if len(cells) != self._width:
                        raise self.fault_on(
                            first,
                            f"It has {len(cells)} of what should be {self._width} cells. Look for "
                            f"a missing quote, a stray {self.separator!r} or a download cut short.",
                        )
                    writer.writerow(cells)
                if last >= until_line:
                    break
        return last

    def _rows(self, lines: Iterable[str], after_line: int) -> Iterator[tuple[int, int, list[str]]]:
        """Each row, with the lines on which it starts and ends."""
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        last = after_line
        try:
            for cells in reader:
                first, last = last + 1, after_line + reader.line_num
                yield first, last, cells
        except csv.Error as error:
            raise self.fault_on(
                last + 1, f"A quote is misplaced or never closed ({error}). Export the file again."
            ) from None


def _leading_rows(head: str, separator: str) -> list[tuple[int, list[str]]]:
    """The first rows, each with the line on which it ends."""
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
    rows: list[tuple[int, list[str]]] = []
    with suppress(csv.Error):  # The wrong separator, or damage that is reported when it is read.
        rows.extend((reader.line_num, cells) for cells in islice(reader, _HEAD_ROWS))
    return rows
