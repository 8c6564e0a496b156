"""Positions in lists, from which a reader can go on, and the choice of an index for a page."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any, TypeVar

from msgspec.structs import replace

from earmark._core.args import foreign_cursor
from earmark._core.operations import Listing
from earmark._core.rows import Columns, Lookup, Tx
from earmark._core.values.times import Micros, to_micros

T = TypeVar("T")
L = TypeVar("L", bound=Lookup[Any])

RARE_BELOW = 10_000
"""So many rows are soon read and sorted. With more, going back in time fills a page sooner."""


class _Count(Columns, frozen=True):
    count: int


class CountUpTo(Lookup[_Count], frozen=True, kw_only=True):
    """Counts the rows that one index has for a filter, and stops at `most`."""

    returns = _Count

    most: int

    def is_reached(self, tx: Tx) -> bool:
        return any(row.count == self.most for row in tx.stream(self))


def by_filter(lookup: L, *names: str) -> L | None:
    """The lookup by the index of the first of these filters that it has: `by_actor` for `actor`."""
    for name in names:
        if value := getattr(lookup, name):
            return replace(lookup, **{name: None, f"by_{name}": value})
    return None


def by_rare_filter(tx: Tx, lookup: L, count: type[CountUpTo], *names: str) -> L | None:
    """The same for the first that few rows pass."""
    for name in names:
        value = getattr(lookup, name)
        if value and not count(most=RARE_BELOW, **{name: value}).is_reached(tx):
            return by_filter(lookup, name)
    return None


def in_tree(path: str) -> str:
    """Puts what is below a path right after it."""
    return path.replace("/", "\x01")


def rest_of_tree(path: str | None, after: str | None) -> tuple[str, str | None]:
    """The positions under a path that follow `after`: the first, and the first beyond them."""
    following = after + "\x01" if after else ""
    return (max(following, in_tree(path)), in_tree(path) + "\x02") if path else (following, None)


def in_time(at: datetime, id: str) -> str:
    return f"{to_micros(at):016d}.{id}"


def time_and_id(position: str | None) -> tuple[Micros | None, str | None]:
    if position is None:
        return None, None
    if found := re.fullmatch(r"([0-7]\d{15})\.(.*)", position, re.ASCII):
        return int(found[1]), found[2]
    raise foreign_cursor()


def page_of(query: Listing[Any], items: Iterable[T], limit: int | None) -> list[T]:
    """For lists that are read whole anyway."""
    rest = (each for each in items if query.after is None or query.position(each) > query.after)
    return sorted(rest, key=query.position)[:limit]
