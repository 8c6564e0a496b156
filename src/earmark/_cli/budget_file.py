"""Reads the envelopes of earmark.toml. Each comes out with every setting, stated or by default."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

from earmark._cli.config_file import check_keys, config_file
from earmark._results import Limit
from earmark._rules.budgets.envelopes import Settings
from earmark._values.names import quoted
from earmark._wire.arguments import parse_settings
from earmark._words.wording import NONE
from earmark.errors import Invalid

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


def read_budget_file(file: Path) -> list[Settings]:
    with config_file(file) as document:
        envelopes = document.get("envelopes")
        if not isinstance(envelopes, dict) or not envelopes:
            raise Invalid(f"It names no envelope. Start each with a line like {_EXAMPLE}.")
        return [_envelope(path, table) for path, table in envelopes.items()]


def _envelope(path: str, table: object) -> Settings:
    if not isinstance(table, dict):
        raise Invalid(f"{quoted(path)} under [envelopes] must be a table, like {_EXAMPLE}.")
    try:
        for key, value in table.items():
            if key not in _DEFAULTS and isinstance(value, dict):
                _refuse_nested_table(path, key)
        check_keys(table, _DEFAULTS)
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
        check_keys(table, _LIMIT_KEYS)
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
