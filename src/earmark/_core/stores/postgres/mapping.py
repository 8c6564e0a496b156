"""Builds PostgreSQL's statements. Rows travel as JSON arrays, a whole table's in one parameter."""

from functools import cache, lru_cache
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import Struct

from earmark._core.rows import Entry, Lookup, Row, Scan
from earmark._core.stores.columns import Column, columns_of, key_columns_of, names
from earmark._core.stores.statements import PARAMETER, statement

Read: TypeAlias = type[Row] | tuple[type[Scan[Any]], frozenset[str]]
_Action: TypeAlias = Literal["insert", "update", "delete", "add"]
Write: TypeAlias = tuple[str, _Action, type[Row], tuple[Column, ...]]
"""A table, what to do there, its rows' class, and the columns that are sent."""
_Items: TypeAlias = tuple[str, str]

_DIALECT = {
    # The planner knows from its statistics whether the tree's index or the branch's reads less.
    r"in_branch\((:\w+)\)": (
        r"root = split_part(\1, '/', 1) AND envelope <> root AND under(envelope, \1)"
    ),
    r"in_tree\(([^()]+)\)": r"replace(\1, '/', chr(1))",
    r"quarter_hour\((\w+)\)": r"date_bin('15 minutes', \1, 'epoch')",
    # ASCII text is matched without the locale, which in Turkish has another capital for i.
    r"ilike\((.+), (:\w+)\)": r"""CASE WHEN octet_length(\2::text) = length(\2::text)
        THEN \1 COLLATE "C" ILIKE \2 ESCAPE '!'
        ELSE upper(\1 COLLATE "default") LIKE upper(\2) ESCAPE '!' END""",
    r"label\((\w+), (:\w+)\)": r"(\1 ->> \2)",
    r"any_under\((\w+), (:\w+)\)": (
        r"(\1 @> to_jsonb(\2::text) OR strpos(\1::text, left(to_json(\2 || '/')::text, -1)) > 0)"
    ),
    # The names below a path are one range only in the order of bytes.
    r"\bunder\((\w+),": r"under(by_bytes(\1),",
    r"by_bytes\((\w+)\)": r'\1 COLLATE "C"',
    r"exact_sum\(": "sum(",
}
_FROM_JSON = {
    "text": "({0}->>{1})",
    "integer": "({0}->>{1})::bigint",
    "boolean": "({0}->>{1})::boolean",
    "amount": "trim_scale(({0}->>{1})::numeric * 1e-12)",
    "time": "('epoch'::timestamptz + ({0}->>{1})::float8 * '1 microsecond'::interval)",
    "json": "({0}->{1})",
}
_TO_JSON = {"amount": "trunc({} * 1e12)", "time": "trunc(extract(epoch FROM {}) * 1e6)"}

VERSION = "{}::text || '@' || date_part('epoch', pg_postmaster_start_time())"
"""The transaction that wrote a row last. A restored or promoted server may use its number again."""

HEADER = f"json_build_array(id, format, {_TO_JSON['time'].format('now')}, test_outage)"
FROM_HEADER = """FROM (
    SELECT id, format, coalesce(test_clock, clock_timestamp()) AS now, test_outage
    FROM ledger OFFSET 0) AS header"""


@cache
def decoder(cls: type[Struct], depth: int) -> msgspec.json.Decoder[Any]:
    """For a row, a list of versions and rows, or the lists of several scans."""
    row: Any = cls
    return msgspec.json.Decoder((row, list[tuple[str, row]], list[list[row] | None])[depth])


def items(number: int, is_one: bool) -> _Items:
    """How a statement names an item of a parameter, and what it selects from, if anything.

    One item may go by itself, since a plan that unpacks a list takes much longer to start.
    """
    given = f"${number}::jsonb"
    return (given, "") if is_one else ("v", f"jsonb_array_elements({given}) AS v")


def _values(columns: tuple[Column, ...], source: str) -> list[str]:
    return [_FROM_JSON[column.kind].format(source, i) for i, column in enumerate(columns)]


def as_json(cls: type[Struct]) -> str:
    values = (_TO_JSON.get(c.kind, "{}").format(f"r.{c.name}") for c in columns_of(cls))
    return f"json_build_array({', '.join(values)})"


def key_matches(cls: type[Row], source: str) -> str:
    keys = key_columns_of(cls)
    return " AND ".join(
        f"r.{c.name} = {v}" for c, v in zip(keys, _values(keys, source), strict=True)
    )


def bound(kind: type[Lookup[Any]], absent: frozenset[str], source: str, now: str) -> str:
    """Takes its parameters from the JSON array `source`."""
    columns = columns_of(kind)
    values = dict(zip((c.name for c in columns), _values(columns, source), strict=True), now=now)
    return PARAMETER.sub(lambda found: values[found[1]], statement(kind, absent, _DIALECT))


@cache
def lookup_sql(kind: type[Lookup[Any]], absent: frozenset[str]) -> str:
    """The time follows the lookup's fields. As a parameter, it lets the planner pick an index."""
    now = _FROM_JSON["time"].format("$1::jsonb", len(columns_of(kind)))
    return f"SELECT {as_json(kind.returns)} FROM ({bound(kind, absent, '$1::jsonb', now)}) AS r"


@lru_cache(maxsize=512)
def read_sql(reads: tuple[Read, ...], ahead: bool) -> str:
    """A column per read: the versions and rows of a list of keys, or a list of rows for each scan.

    Loading `ahead` adds the header, and gives null for a mostly empty scan that has rows. Later
    reads take the transaction's time as their last parameter.
    """
    parts = []
    for number, read in enumerate(reads, start=1):
        if isinstance(read, tuple):
            rows = bound(*read, "p", "header.now")
            each = f"to_json(ARRAY(SELECT {as_json(read[0].returns)} FROM ({rows}) AS r))"
            if ahead and read[0].mostly_empty:
                each = f"CASE WHEN NOT EXISTS ({rows}) THEN '[]'::json END"
            select = f"SELECT {each} FROM jsonb_array_elements(${number}::jsonb) AS p"
        else:
            # OFFSET keeps this one index probe per key, whatever the table's statistics say.
            version = "''" if read.added_columns else VERSION.format("xmin")  # A view has none.
            probe = f"""SELECT json_build_array({version}, {as_json(read)}) FROM {read.table} AS r
                WHERE {key_matches(read, "k")} OFFSET 0"""
            select = f"""SELECT r.* FROM jsonb_array_elements(${number}::jsonb) AS k,
                LATERAL ({probe}) AS r"""
        parts.append(f"to_json(ARRAY({select}))")
    if ahead:
        return f"SELECT {', '.join([*parts, HEADER])} {FROM_HEADER}"
    now = _FROM_JSON["time"].format(f"${len(reads) + 1}::jsonb", 0)
    return f"SELECT {', '.join(parts)} FROM (SELECT {now} AS now) AS header"


@lru_cache(maxsize=512)
def write_sql(has_one_event: bool, writes: tuple[tuple[Write, bool], ...]) -> str:
    """The first parameter is the journal's events, and each write has one of the rest.

    Each write comes with whether its one row goes by itself. It returns the rows' version.
    """
    parts = [f"w1 AS ({_insert(Entry, 'journal', items(1, has_one_event), columns_of(Entry))})"]
    for number, ((name, action, cls, changed), is_one) in enumerate(writes, start=2):
        table = f"{name}_written" if cls.added_columns else name  # The name is then a view's.
        rows = source, each = items(number, is_one)
        matching = f"WHERE {key_matches(cls, source)}"
        deleting = f"AS r {each and f'USING {each}'} {matching}"
        if action == "delete":
            sql = f"DELETE FROM {table} {deleting}"
        elif action == "update":
            values = _values((*key_columns_of(cls), *changed), source)[-len(changed) :]
            sql = f"""UPDATE {table} AS r SET ({names(changed)}) = ROW({", ".join(values)})
                {each and f"FROM {each}"} {matching}"""
        elif action == "add":
            sql = f"{_insert(cls, table, rows, key_columns_of(cls))} ON CONFLICT DO NOTHING"
            parts.append(f"a{number} AS ({_addition(cls, rows, changed)})")
        else:
            sql = _insert(cls, table, rows, changed)
        parts.append(f"w{number} AS ({sql})")
        if cls.added_columns and action in ("update", "delete"):
            parts.append(f"a{number} AS (DELETE FROM {name}_added {deleting})")
    return f"WITH {', '.join(parts)} SELECT {VERSION.format('pg_current_xact_id()::xid')}"


def _addition(cls: type[Row], rows: _Items, sent: tuple[Column, ...]) -> str:
    """It waits only for another connection that has the same part."""
    sums = ", ".join(f"{name} = r.{name} + excluded.{name}" for name in cls.added_columns)
    return f"""INSERT INTO {cls.table}_added AS r ({names(sent)})
        {_select(_values(sent, rows[0]), rows)}
        ON CONFLICT ({", ".join(cls.key_columns)}, part) DO UPDATE SET {sums}"""


def _insert(cls: type[Struct], table: str, rows: _Items, sent: tuple[Column, ...]) -> str:
    """The columns after those that are sent get their defaults, which the planner works out."""
    columns, values = columns_of(cls), _values(sent, rows[0])
    for column, default in zip(columns[len(sent) :], cls.__struct_defaults__, strict=False):
        literal = f"'{msgspec.json.encode([default]).decode()}'::jsonb"
        values += _values((column,), literal)
    return f"INSERT INTO {table} ({names(columns)}) {_select(values, rows)}"


def _select(values: list[str], rows: _Items) -> str:
    return f"SELECT {', '.join(values)} {rows[1] and f'FROM {rows[1]}'}"
