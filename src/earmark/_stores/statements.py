"""Loads the SQL files.

The named statements in `sql/` serve both stores. In them:

- `:name` is a parameter, and `:now` the store's time;
- a line marked `-- optional` is left out when a parameter named on it is None;
- `under(column, :path)` matches a path and all below it, as one index range;
- `under_key(column, :key)` does the same where `:` divides too;
- `state_now` is a hold's state once its deadline is taken into account;
- `quarter_hour(column)`, `label(column, :name)` and `exact_sum(...)` are each store's to spell.
"""

import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from msgspec.structs import asdict

from earmark._rules.base import Lookup, TableRows

PARAMETER = re.compile(r"(?<![:\w]):([a-z_]+)")
_UNDER = re.compile(r"under\(([\w.]+), (:\w+)\)")
# "0" is the character after "/".
_UNDER_SQL = r"(\1 >= \2 AND \1 < \2 || '0' AND (\1 = \2 OR \1 >= \2 || '/'))"
_UNDER_KEY = re.compile(r"under_key\(([\w.]+), (:\w+)\)")
# ";" is the character after ":".
_UNDER_KEY_SQL = (
    r"(\1 >= \2 AND \1 < \2 || ';' AND substr(\1, length(\2) + 1, 1) IN ('', '/', ':'))"
)
_STATE_NOW = (
    "(CASE WHEN state = 'held' AND expires_at <= :now THEN CASE WHEN doubted OR "
    "on_expire = 'doubt' THEN 'in_doubt' ELSE 'expired' END ELSE state END)"
)


@cache
def _named() -> dict[str, str]:
    statements: dict[str, str] = {}
    for file in (files(__package__) / "sql").iterdir():
        _, *parts = re.split(r"^-- name: (\w+)\n", file.read_text("utf-8"), flags=re.MULTILINE)
        statements.update(zip(parts[::2], parts[1::2], strict=True))
    return statements


def _text(kind: type[Lookup[Any]]) -> str:
    if not issubclass(kind, TableRows):
        return _named()[kind.sql_name]
    return f"SELECT * FROM {kind.__name__}\nWHERE under({kind.column}, :name) -- optional"


def absent_parameters(lookup: Lookup[Any]) -> frozenset[str]:
    return frozenset(name for name, value in asdict(lookup).items() if value is None)


def statement(kind: type[Lookup[Any]], absent: frozenset[str], dialect: Mapping[str, str]) -> str:
    lines = [
        line.partition("--")[0]
        for line in _text(kind).splitlines()
        if not ("-- optional" in line and absent.intersection(PARAMETER.findall(line)))
    ]
    sql = _UNDER.sub(_UNDER_SQL, "\n".join(lines).strip().removesuffix(";"))
    sql = _UNDER_KEY.sub(_UNDER_KEY_SQL, sql).replace("state_now", _STATE_NOW)
    for pattern, spelling in dialect.items():
        sql = re.sub(pattern, spelling, sql)
    limit = getattr(kind, "limit", None)
    return f"{sql}\nLIMIT {limit}" if isinstance(limit, int) else sql


def migrations(package: str, after: int) -> list[tuple[int, str]]:
    """The numbered scripts that a ledger of format `after` has yet to run."""
    scripts = [
        (int(file.name.partition("_")[0]), file.read_text("utf-8"))
        for file in (files(package) / "migrations").iterdir()
    ]
    return sorted(script for script in scripts if script[0] > after)
