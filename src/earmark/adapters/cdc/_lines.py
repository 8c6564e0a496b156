"""Reads Debezium events as JSON lines, from a file or a pipe."""

import codecs
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from itertools import chain, islice

from earmark.adapters.cdc._chunks import SourceLine
from earmark.adapters.cdc._debezium import EventReader, Intake
from earmark.errors import Invalid

_BLOCK = 2**20
_LONGEST_LINE = 64 * 2**20


def take_lines(
    line: SourceLine,
    stream: BufferedIOBase,
    name: str,
    new_reader: Callable[[], EventReader],
    *,
    caught_up: bool,
) -> int:
    """A file is checked to its end first, so a bad line books nothing. A pipe can't wait."""
    intake = Intake(line, new_reader())
    if stream.seekable():
        start, checker, count = stream.tell(), new_reader(), 0
        for text, where in chain.from_iterable(_blocks(stream, name)):
            checker.read(text, where)
            count += 1
        stream.seek(start)
        for text, where in islice(chain.from_iterable(_blocks(stream, name)), count):
            intake.take(text, where)
    else:
        for block in _blocks(stream, name):
            for text, where in block:
                intake.take(text, where)
            intake.flush()
    return intake.finish(caught_up=caught_up)


def _blocks(stream: BufferedIOBase, name: str) -> Iterator[list[tuple[bytes, str]]]:
    """The whole lines that have arrived so far, each with its place."""
    rest, count = b"", 0
    while True:
        block = stream.read1(_BLOCK)
        lines = (rest + block).splitlines(keepends=True)
        rest = lines.pop() if block and not block.endswith(b"\n") else b""
        yield [
            (text.removeprefix(codecs.BOM_UTF8), f"{name}, line {number:,}")
            for number, text in enumerate(lines, start=count + 1)
        ]
        count += len(lines)
        if len(rest) > _LONGEST_LINE:
            raise Invalid(f"{name}, line {count + 1:,}: This is over 64 MB. Give one event a line.")
        if not block:
            return
