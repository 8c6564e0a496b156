"""A row's primary key: checked, matched, and named in messages."""

import re
from collections.abc import Mapping
from typing import Any, TypeAlias
from uuid import UUID

import sqlalchemy as sa

from earmark._values.names import quoted
from earmark.errors import Invalid

Key: TypeAlias = tuple[Any, ...]

_PLAIN = re.compile(r"[\w.:@+-]{1,60}")


def parse_key(table: sa.Table, key: object) -> Key:
    """One value, a tuple in the order of the primary key, or a mapping of its columns."""
    names = table.primary_key.columns.keys()
    if isinstance(key, Mapping):
        parts = tuple(key[name] for name in names) if set(key) == set(names) else ()
    else:
        parts = tuple(key) if isinstance(key, tuple | sa.Row) else (key,)
    if len(parts) != len(names):
        raise Invalid(
            f"The key of {table.fullname} is ({', '.join(names)}), so {quoted(key)} is not one.",
            field="key",
        )
    for column, part in zip(table.primary_key, parts, strict=True):
        if not _fits(column, part):
            raise Invalid(f"{quoted(part)} is not a value of {column}.", field="key")
    return parts


def matching(table: sa.Table, key: Key) -> sa.ColumnElement[bool]:
    pairs = zip(table.primary_key, key, strict=True)
    return sa.and_(*(column == _bound(column, part) for column, part in pairs))


def row_name(table: sa.Table, key: Key) -> str:
    """Such as `tickets/4471`."""
    parts = (str(part) if _PLAIN.fullmatch(str(part)) else quoted(part) for part in key)
    return "/".join((table.fullname, *parts))


def _bound(column: sa.ColumnElement[Any], part: object) -> sa.ColumnElement[Any]:
    # Cast to a narrower integer, a large key would be an error that aborts the transaction.
    return sa.literal(part, sa.BigInteger if isinstance(column.type, sa.Integer) else column.type)


def _fits(column: sa.ColumnElement[Any], part: object) -> bool:
    # An expression could match many rows, and PostgreSQL would round 1.6 to the key of another.
    if part is None or isinstance(part, sa.ClauseElement) or hasattr(part, "__clause_element__"):
        return False
    kind = column.type
    if isinstance(kind, sa.Integer):
        return isinstance(part, int) and not isinstance(part, bool) and -(2**63) <= part < 2**63
    if isinstance(kind, sa.Uuid):
        return isinstance(part, UUID if kind.as_uuid else str)
    if isinstance(kind, sa.String) and not isinstance(kind, sa.Enum):
        return isinstance(part, str)
    return True
