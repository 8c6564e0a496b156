"""Reads earmark.toml. Each envelope comes out with every setting, stated or by default."""

import tomllib
from collections.abc import Collection
from decimal import Decimal
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from earmark._results import Limit
from earmark._rules.budgets.envelopes import Settings
from earmark._values.names import quoted
from earmark._wire.arguments import parse_settings
from earmark._words.wording import NONE
from earmark.errors import Invalid

MAX_FILE_BYTES = 1_000_000

_TABLES = ("envelopes", "lint")
_LIMIT_KEYS = ("cap", "period", "per_actor")
_DEFAULTS: dict[str, Any] = {
    "cap": None,
    "unit": None,
    "period": None,
    "tz": None,
    "max_hold": None,
    "limits": [],
    "enforce": True,
    "alert_at": None,
    "pad": None,
}
_EXAMPLE = '[envelopes."proj-17"]'


class _Number(Decimal):
    """A float of the file, exact, which a message quotes without Python's wrapping."""

    def __repr__(self) -> str:
        return str(self)


def read_budget_file(file: Path) -> list[Settings]:
    try:
        document = _load(file)
        _check_keys(document, _TABLES)
        envelopes = document.get("envelopes")
        if not isinstance(envelopes, dict) or not envelopes:
            raise Invalid(f"It names no envelope. Start each with a line like {_EXAMPLE}.")
        return [_envelope(path, table) for path, table in envelopes.items()]
    except Invalid as error:
        raise Invalid(f"{file}: {error}", field=error.field or "file") from None


def _load(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise Invalid(f"It is over the limit of {MAX_FILE_BYTES:,} bytes. Split it.")
        return tomllib.loads(content.decode("utf-8-sig"), parse_float=_Number)
    except OSError as error:
        raise Invalid(f"{error.strerror}. Give the path of the budget file.") from None
    except UnicodeDecodeError:
        raise Invalid("It is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise Invalid(
            f'It is not valid TOML: {error}. Write lines like cap = 20000 and period = "month", '
            'under a heading like [envelopes."proj-17/ads"].'
        ) from None
    except (ValueError, ArithmeticError, RecursionError):
        raise Invalid("A value in it is far too long or too deeply nested. Remove it.") from None


def _envelope(path: str, table: object) -> Settings:
    if not isinstance(table, dict):
        raise Invalid(f"{quoted(path)} under [envelopes] must be a table, like {_EXAMPLE}.")
    try:
        for key, value in table.items():
            if key not in _DEFAULTS and isinstance(value, dict):
                _refuse_nested_table(path, key)
        _check_keys(table, _DEFAULTS)
        given = _DEFAULTS | _stated(table)
        if given["unit"] is None and "/" not in path:
            given["unit"] = "USD"  # A root has nobody to inherit from, and would keep its own.
        return parse_settings(path, **given | {"limits": _limits(given["limits"])})
    except Invalid as error:
        raise Invalid(f"In envelope {quoted(path)}: {error}", field=error.field) from None


def _limits(tables: object) -> list[Limit]:
    how = Invalid(
        'limits is a list of tables that each have a cap, like [{ cap = 300, period = "day" }].',
        field="limits",
    )
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise how
    for table in tables:
        _check_keys(table, _LIMIT_KEYS)
        if "cap" not in _stated(table):
            raise how
    return [Limit(**_stated(table)) for table in tables]


def _stated(table: dict[str, Any]) -> dict[str, Any]:
    """TOML has no null, so the word stands in for it where a setting can be empty."""
    return {
        key: value
        for key, value in table.items()
        if key in ("enforce", "per_actor") or not (isinstance(value, str) and value.lower() == NONE)
    }


def _refuse_nested_table(path: str, key: str) -> None:
    if not get_close_matches(key, ["limits"], cutoff=0.8):
        raise Invalid(
            f"{quoted(key)} is a table, not a setting. Put a whole path in quotes, like "
            f'[envelopes."{path}/{key}"].',
            field=key,
        )


def _check_keys(table: dict[str, Any], known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            close = get_close_matches(key.lower().replace("timezone", "tz"), known, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"Use {', '.join(known)}."
            raise Invalid(f"The key {quoted(key)} is unknown. {advice}", field=key)
