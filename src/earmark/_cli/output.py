"""A command's result, as JSON or for people."""

import json
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import msgspec

from earmark._cli.options import Common
from earmark._cli.terminal import Line, say


def show(common: Common, result: object, lines: str | Iterable[Line]) -> None:
    """Print `result` under --json, and `lines` otherwise."""
    if common.json:
        print_json(result)
    else:
        say([lines] if isinstance(lines, str) else lines)


def print_json(result: object, *, one_line: bool = False) -> None:
    values = msgspec.to_builtins(result, builtin_types=[Decimal], enc_hook=_reading)
    # ASCII only, so that no control character reaches a terminal this way either.
    print(json.dumps(values, indent=None if one_line else 2, default=plain_number))


def plain_number(amount: Decimal) -> str:
    """`str` would give a small amount as 1E-7."""
    return f"{amount:f}"


def _reading(handle: Any) -> object:
    return handle._info
