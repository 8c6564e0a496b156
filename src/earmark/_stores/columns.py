"""Reads a row class's columns from its annotations, for stores to build their SQL."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from itertools import compress
from operator import ne
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    TypeAlias,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from msgspec import Struct
from msgspec.structs import astuple

from earmark._rules.base import Key, Row

Kind: TypeAlias = Literal["text", "integer", "boolean", "amount", "time", "json"]
_PLAIN: dict[object, Kind] = {str: "text", int: "integer", bool: "boolean"}


class Column(NamedTuple):
    name: str
    kind: Kind


@cache
def columns_of(cls: type[Struct]) -> tuple[Column, ...]:
    hints = get_type_hints(cls, include_extras=True)
    return tuple(Column(name, _kind(hints[name])) for name in cls.__struct_fields__)


@cache
def key_columns_of(cls: type[Row]) -> tuple[Column, ...]:
    by_name = {column.name: column for column in columns_of(cls)}
    return tuple(by_name[name] for name in cls.key_columns)


def names(columns: Iterable[Column]) -> str:
    return ", ".join(column.name for column in columns)


def _kind(hint: Any) -> Kind:
    origin = get_origin(hint)
    if origin in (Union, UnionType):
        return _kind(next(arg for arg in get_args(hint) if arg is not NoneType))
    if origin is Annotated:
        marked: Kind = get_args(hint)[1]
        return marked
    return "text" if origin is Literal else _PLAIN.get(hint, "json")


def keys_by_table(keys: Collection[Key]) -> dict[type[Row], list[Key]]:
    grouped = defaultdict(list)
    for key in keys:
        grouped[key[0]].append(key[1:])
    return grouped


def rows_by_table(rows: list[Row]) -> dict[type[Row], list[Row]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[type(row)].append(row)
    return grouped


def updates_by_table(
    updates: list[tuple[Row, Row]],
) -> Iterator[tuple[type[Row], tuple[Column, ...], list[tuple[Any, ...]]]]:
    """For each table the columns that changed, and each row's key followed by their values."""
    grouped = defaultdict(list)
    for before, after in updates:
        grouped[type(after)].append((astuple(before), astuple(after)))
    for cls, pairs in grouped.items():
        befores, afters = (list(zip(*rows, strict=True)) for rows in zip(*pairs, strict=True))
        changed = tuple(compress(columns_of(cls), map(ne, befores, afters)))
        values = dict(zip(cls.__struct_fields__, afters, strict=True))
        wanted = [values[column.name] for column in (*key_columns_of(cls), *changed)]
        yield cls, changed, list(zip(*wanted, strict=True))
