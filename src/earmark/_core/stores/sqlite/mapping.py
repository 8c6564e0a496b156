"""Rows to and from SQLite: the statements, and the conversion of values."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from typing import Any, TypeAlias

import msgspec
from msgspec import Struct

from earmark._core.rows import Lookup, Row, damaged
from earmark._core.stores.columns import Column, columns_of, key_columns_of, names
from earmark._core.stores.statements import statement
from earmark._core.values.amounts import amount_text, units_of

_Conversions: TypeAlias = list[tuple[int, Callable[[Any], Any]]]

# Hops from one envelope's holds to the next one's. SQLite then seeks by time within each, where it
# would read a range of envelopes whole.
_IN_BRANCH = r"""envelope <> root AND envelope IN (
    WITH RECURSIVE used (path) AS (
        SELECT \1
        UNION ALL
        SELECT (
            SELECT min(envelope) FROM holds
            WHERE envelope <> root AND envelope > used.path AND envelope < \1 || '0'
        ) FROM used WHERE path IS NOT NULL
    )
    SELECT path FROM used WHERE under(path, \1)
)"""
_DIALECT = {
    r"in_branch\((:\w+)\)": _IN_BRANCH,
    r"in_tree\(([^()]+)\)": r"replace(\1, '/', char(1))",
    r"quarter_hour\((\w+)\)": r"(\1 / 900000000)",
    # LIKE ignores the case of ASCII letters by itself, and a call into Python is slow.
    r"ilike\((.+), (:\w+)\)": r"""CASE WHEN length(CAST(\2 AS BLOB)) = length(\2)
        THEN \1 ELSE upper(\1) END LIKE upper(\2) ESCAPE '!' """,
    r"label\((\w+), (:\w+)\)": r"(SELECT value FROM json_each(\1) AS each WHERE each.key = \2)",
    r"by_bytes\((\w+)\)": r"\1",
    r"any_under\((\w+), (:\w+)\)": (
        r"""(instr(\1, json_quote(\2)) OR instr(\1, rtrim(json_quote(\2 || '/'), '"')))"""
    ),
}
_encode_json = msgspec.json.Encoder().encode
_WRITERS: dict[str, Callable[[Any], Any]] = {
    "amount": amount_text,
    "json": lambda value: "[]" if value == () else _encode_json(value).decode(),
}
_READERS: dict[str, Callable[[Any], Any]] = {"amount": units_of, "json": msgspec.json.decode}


def upper(value: Any) -> Any:
    """SQLite's own upper() knows only ASCII letters."""
    return value.upper() if isinstance(value, str) else value


class ExactSum:
    """SQLite's own sum() would round decimal text to floats."""

    def __init__(self) -> None:
        self.total = 0

    def step(self, text: str) -> None:
        if text != "0":
            self.total += units_of(text)

    def finalize(self) -> str:
        return amount_text(self.total)


@lru_cache(maxsize=1024)
def standing_row(cls: type[Struct], record: tuple[Any, ...]) -> Any:
    """One that hasn't changed is the same object again, with all that it has worked out."""
    return from_values(cls, [record])[0]


def from_values(cls: type[Struct], records: Iterable[Sequence[Any]]) -> list[Any]:
    readers = _conversions(cls, False)
    try:
        return [msgspec.convert(_converted(r, readers), cls, strict=False) for r in records]
    except (ValueError, TypeError, msgspec.MsgspecError) as error:
        raise damaged(getattr(cls, "table", "the ledger"), error) from error


def _converted(record: Sequence[Any], conversions: _Conversions) -> list[Any]:
    values = list(record)
    for index, convert in conversions:
        if (value := values[index]) is not None:
            values[index] = convert(value)
    return values


@cache
def _conversions(cls: type[Struct], writing: bool) -> _Conversions:
    known = _WRITERS if writing else _READERS
    return [(i, known[c.kind]) for i, c in enumerate(columns_of(cls)) if c.kind in known]


def _by_key(cls: type[Row]) -> str:
    return " AND ".join(f"{column.name} = ?" for column in key_columns_of(cls))


@cache
def select_sql(cls: type[Row]) -> str:
    return f"SELECT {names(columns_of(cls))} FROM {cls.table} WHERE {_by_key(cls)}"


def insert(
    cls: type[Struct], table: str, sent: tuple[Column, ...], records: Iterable[Any]
) -> tuple[str, list[list[Any]]]:
    sql, writers = _insert_plan(cls, table, len(sent))
    return sql, [_converted(record, writers) for record in records]


@cache
def _insert_plan(cls: type[Struct], table: str, sent: int) -> tuple[str, _Conversions]:
    """The columns after those that are sent get their defaults as text, as binding is slow."""
    columns, values = columns_of(cls), ["?"] * sent
    for column, default in zip(columns[sent:], cls.__struct_defaults__, strict=False):
        value = default if default is None else _WRITERS.get(column.kind, _same)(default)
        values.append(f"'{value}'" if isinstance(value, str) else _encode_json(value).decode())
    sql = f"INSERT INTO {table} ({names(columns)}) VALUES ({', '.join(values)})"
    return sql, [each for each in _conversions(cls, True) if each[0] < sent]


def _same(value: object) -> object:
    return value


def update(
    cls: type[Row], changed: tuple[Column, ...], records: list[tuple[Any, ...]]
) -> tuple[str, list[list[Any]]]:
    sql, writers = _update_plan(cls, changed)
    return sql, [_converted(record, writers) for record in records]


@lru_cache(maxsize=512)
def _update_plan(cls: type[Row], changed: tuple[Column, ...]) -> tuple[str, _Conversions]:
    columns, keys = (*key_columns_of(cls), *changed), len(cls.key_columns)
    equal = [f"{column.name} = ?{i}" for i, column in enumerate(columns, start=1)]
    sql = f"UPDATE {cls.table} SET {', '.join(equal[keys:])} WHERE {' AND '.join(equal[:keys])}"
    return sql, [(i, _WRITERS[c.kind]) for i, c in enumerate(columns) if c.kind in _WRITERS]


@cache
def delete_sql(cls: type[Row]) -> str:
    return f"DELETE FROM {cls.table} WHERE {_by_key(cls)}"


@cache
def lookup_sql(kind: type[Lookup[Any]], absent: frozenset[str], any_row: bool) -> str:
    """To ask only whether there is `any_row` spares describing every column."""
    columns = "1" if any_row else names(columns_of(kind.returns))
    return f"SELECT {columns} FROM ({statement(kind, absent, _DIALECT)})"
