"""Reads the gateway's tables of earmark.toml."""

from pathlib import Path
from typing import TYPE_CHECKING

from earmark._cli.config_file import check_keys, config_file
from earmark._values.names import quoted
from earmark.errors import Invalid

if TYPE_CHECKING:
    from earmark._server.gateway.upstreams import Upstream


def read_upstreams(file: Path) -> "list[Upstream]":
    with config_file(file) as document:
        tables = document.get("gateway", {})
        if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
            raise Invalid("Give each upstream a table of its own, like [gateway.openai].")
        return [_upstream(name, table) for name, table in tables.items()]


def _upstream(name: str, table: dict[str, object]) -> "Upstream":
    try:
        from earmark._server.gateway.upstreams import SETTINGS, parse_upstream
    except ModuleNotFoundError:
        raise Invalid("The gateway needs an extra: pip install 'earmark[meter]'.") from None
    try:
        check_keys(table, SETTINGS)
        return parse_upstream(name, table)
    except Invalid as error:
        raise Invalid(f"In upstream {quoted(name)}: {error}", field=error.field) from None
