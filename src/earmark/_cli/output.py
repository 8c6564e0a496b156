"""A command's result, as JSON or for people."""

import json
import textwrap
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, TypeVar

import msgspec

from earmark._cli.failures import warn
from earmark._cli.options import Common
from earmark._cli.terminal import Line, say

T = TypeVar("T")


def show(common: Common, result: object, lines: str | Iterable[Line]) -> None:
    """Print `result` under --json, and `lines` otherwise."""
    if common.json:
        print_json(result)
    else:
        say([lines] if isinstance(lines, str) else lines)


def show_list(
    common: Common,
    found: list[T],
    limit: int,
    lines: Callable[[list[T]], Iterable[Line]],
    nothing: str,
) -> None:
    """Ask for `one_more_than(limit)`, so that this can tell when some are left out."""
    show(common, found[:limit], lines(found[:limit]) if found else nothing)
    if len(found) > limit:
        warn(f"These are only the first {limit:,}. Raise --limit for more.")


def print_json(result: object, *, one_line: bool = False) -> None:
    print(_as_json(result, indent=None if one_line else 2))


def print_json_array(results: Iterable[object]) -> None:
    """What `print_json` prints for a list, without holding it."""
    before = "["
    for result in results:
        print(before, textwrap.indent(_as_json(result, indent=2), "  "), sep="\n", end="")
        before = ","
    print("[]" if before == "[" else "\n]")


def plain_number(amount: Decimal) -> str:
    """`str` would give a small amount as 1E-7."""
    return f"{amount:f}"


def _as_json(result: object, indent: int | None) -> str:
    values = msgspec.to_builtins(result, builtin_types=[Decimal], enc_hook=_reading)
    # ASCII only, so that no control character reaches a terminal this way either.
    return json.dumps(values, indent=indent, default=plain_number)


def _reading(handle: Any) -> object:
    return handle._info
