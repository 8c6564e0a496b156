"""Loads the SQL files.

A lookup's statement is in the `queries.sql` beside its class, and serves both stores. In it:

- `:name` is a parameter, and `:now` the store's time;
- a line marked `-- optional` is left out when a parameter named on it is None;
- `under(column, :path)` matches a path and all below it, as one index range;
- `under_key(column, :key)` does the same where `:` divides too;
- `in_branch(:path)` matches the holds in and below a path that is not a root, by their own index;
- `state_now` is a hold's state once its deadline is taken into account;
- `in_tree(text)` sorts like the function of that name in `paging`;
- `any_under(column, :path)` matches a JSON list with such a path, and rarely another;
- `by_bytes(column)` compares text by its bytes, whatever the database's locale;
- `ilike(text, :pattern)` is LIKE in either case, with `!` to escape;
- `quarter_hour(column)`, `label(column, :name)` and `exact_sum(...)` are each store's to spell.
"""

import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from msgspec.structs import asdict

from earmark._core.rows import Lookup, TableRows

PARAMETER = re.compile(r"(?<![:\w]):([a-z_]+)")
_UNDER = re.compile(r"under\(([^,()]+), (:\w+)\)")
# "0" is the character after "/".
_UNDER_SQL = r"(\1 >= \2 AND \1 < \2 || '0' AND (\1 = \2 OR \1 >= \2 || '/'))"
_UNDER_KEY = re.compile(r"under_key\(([^,()]+), (:\w+)\)")
# ";" is the character after ":".
_UNDER_KEY_SQL = (
    r"(\1 >= \2 AND \1 < \2 || ';' AND substr(\1, length(\2) + 1, 1) IN ('', '/', ':'))"
)
_STATE_NOW = (
    "(CASE WHEN state = 'held' AND expires_at <= :now THEN CASE WHEN doubted OR "
    "on_expire = 'doubt' THEN 'in_doubt' ELSE 'expired' END ELSE state END)"
)


@cache
def _named(package: str) -> dict[str, str]:
    text = (files(package) / "queries.sql").read_text("utf-8")
    _, *parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _text(kind: type[Lookup[Any]]) -> str:
    if not issubclass(kind, TableRows):
        owner = next(each for each in kind.__mro__ if "sql_name" in vars(each))
        return _named(owner.__module__.rpartition(".")[0])[kind.sql_name]
    return f"SELECT * FROM {kind.__name__}\nWHERE under({kind.column}, :name) -- optional"


def absent_parameters(lookup: Lookup[Any]) -> frozenset[str]:
    return frozenset(name for name, value in asdict(lookup).items() if value is None)


def statement(kind: type[Lookup[Any]], absent: frozenset[str], dialect: Mapping[str, str]) -> str:
    lines = [
        line.partition("--")[0]
        for line in _text(kind).splitlines()
        if not ("-- optional" in line and absent.intersection(PARAMETER.findall(line)))
    ]
    sql = "\n".join(lines).strip().removesuffix(";")
    for pattern, spelling in dialect.items():
        sql = re.sub(pattern, spelling, sql)
    sql = _UNDER.sub(_UNDER_SQL, sql)
    sql = _UNDER_KEY.sub(_UNDER_KEY_SQL, sql).replace("state_now", _STATE_NOW)
    limit = getattr(kind, "limit", None)
    return f"{sql}\nLIMIT {limit}" if isinstance(limit, int) else sql


def migrations(package: str, after: int) -> list[tuple[int, str]]:
    """The numbered scripts that a ledger of format `after` has yet to run."""
    scripts = [
        (int(file.name.partition("_")[0]), file.read_text("utf-8"))
        for file in (files(package) / "migrations").iterdir()
    ]
    return sorted(script for script in scripts if script[0] > after)
