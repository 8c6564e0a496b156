"""What text and Parquet files have in common: bytes, a layout, and lines to point at."""

import gzip
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from typing import ClassVar

from earmark._bills.layouts import Layout
from earmark._bills.tallies import Tallies
from earmark._values.names import quoted
from earmark.errors import Invalid


@contextmanager
def unpacked(path: Path) -> Iterator[tuple[BufferedIOBase, BufferedReader]]:
    """The file's content, and the file itself, whose position tells how far reading has come."""
    with path.open("rb") as file:
        yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file, file


def first_bytes(path: Path) -> bytes:
    with unpacked(path) as (content, _):
        return content.read(4)


class Table(ABC):
    line_word: ClassVar[str] = "line"

    path: Path
    layout: Layout
    has_typed_amounts = False
    separator: str | None = None

    @abstractmethod
    def feed(self, tallies: Tallies) -> Iterator[int]:
        """Adds every line, a part at a time, and yields how many of the file's bytes are done."""

    @abstractmethod
    def fingerprint(self) -> bytes:
        """Once fed: the same for every copy of the file."""

    @abstractmethod
    def locate(self, number: int) -> tuple[int, list[str]]:
        """Where the charge of this number stands in the file, and its cells."""

    def fault(self, number: int, place: int | None, cause: str, field: str = "file") -> Invalid:
        """The cause goes on from the cell in this place, or without one is a whole sentence."""
        line, cells = self.locate(number)
        if place is not None:
            cause = f"{quoted(cells[place])} under {self.layout.header.names[place]} {cause}"
        return self.fault_on(line, cause, field)

    def fault_on(self, line: int, cause: str, field: str | None = "file") -> Invalid:
        message = f"{self.path}, {self.line_word} {line}: {cause}"
        return Invalid(message, field=field, file=str(self.path), line=line)
