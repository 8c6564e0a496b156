"""Checks the arguments that several calls share, before anything is sent."""

import inspect
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, TypeAlias

from msgspec import UNSET

from earmark._results import Limit
from earmark._rules.budgets.envelopes import Settings
from earmark._rules.budgets.padding import MAX_FACTOR
from earmark._values.amounts import ONE, Amount, amount_text, parse_amount, to_decimal
from earmark._values.names import parse_flag, parse_name, parse_word, quoted
from earmark._values.periods import parse_period, parse_zone
from earmark.errors import Invalid

Thresholds: TypeAlias = Amount | Sequence[Amount] | None
Exceptions: TypeAlias = type[BaseException] | Iterable[type[BaseException]]

MAX_LIMITS = 16
MAX_THRESHOLDS = 8


def parse_settings(path: object, **given: Any) -> Settings:
    parsers: dict[str, Any] = {
        "cap": lambda value: None if value is None else parse_amount(value, "cap"),
        "max_hold": lambda value: None if value is None else parse_amount(value, "max_hold"),
        "unit": lambda value: None if value is None else parse_word(value, "unit", 32),
        "tz": lambda value: None if value is None else parse_zone(value),
        "period": parse_period,
        "limits": _parse_limits,
        "enforce": lambda value: parse_flag(value, "enforce"),
        "alert_at": parse_thresholds,
        "pad": lambda value: None if value is None else parse_pad(value),
    }
    parsed = {name: parsers[name](value) for name, value in given.items() if value is not UNSET}
    return Settings(parse_name(path, "path"), **parsed)


def parse_pad(value: object) -> str:
    if isinstance(value, str) and value.strip().lower() == "auto":
        return "auto"
    with suppress(Invalid):
        if ONE <= (factor := parse_amount(value)) <= MAX_FACTOR * ONE:
            return amount_text(factor)
    raise Invalid(
        f"pad is auto, or a factor from 1 to {MAX_FACTOR}; not {quoted(value)}.", field="pad"
    )


def _parse_limits(value: object) -> tuple[Limit, ...]:
    limits = () if value is None else value
    if (
        not isinstance(limits, list | tuple)
        or len(limits) > MAX_LIMITS
        or not all(isinstance(limit, Limit) for limit in limits)
    ):
        raise Invalid(
            f"limits must be a list of at most {MAX_LIMITS} earmark.Limit.", field="limits"
        )
    return tuple(limits)


def parse_thresholds(value: object) -> tuple[Decimal, ...]:
    if value is None:
        return ()
    shares = value if isinstance(value, list | tuple) else [value]
    if len(shares) > MAX_THRESHOLDS:
        raise Invalid(f"alert_at takes at most {MAX_THRESHOLDS} thresholds.", field="alert_at")
    return tuple(sorted({_parse_share(share) for share in shares}))


def _parse_share(value: object) -> Decimal:
    if isinstance(value, str) and value.strip().endswith("%"):
        share, most = parse_amount(value.strip()[:-1], "alert_at", signed=True) // 100, 10 * ONE
    else:
        share, most = parse_amount(value, "alert_at", signed=True), ONE
    if not 0 < share <= most:
        raise Invalid(
            f"alert_at is a share of the cap, and {quoted(value)} isn't one. Write 0.8 or 80%.",
            field="alert_at",
        )
    return to_decimal(share)


def parse_exceptions(value: Exceptions) -> tuple[type[BaseException], ...]:
    kinds = tuple(value) if isinstance(value, Iterable) else (value,)
    for kind in kinds:
        if not (isinstance(kind, type) and issubclass(kind, BaseException)):
            raise Invalid(
                f"release_on takes exception classes, not {quoted(kind)}.", field="release_on"
            )
    return kinds


def parse_count(value: object, field: str, *, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value < 2**63:
        raise Invalid(
            f"{field} must be a whole number from {least} up, not {quoted(value)}.", field=field
        )
    return value


def maybe_count(value: object, field: str, *, least: int = 1) -> int | None:
    return None if value is None else parse_count(value, field, least=least)


def maybe_path(value: object) -> str | None:
    return None if value is None else parse_name(value, "path")


def parse_choice(value: object, field: str, choices: Sequence[str]) -> Any:
    if isinstance(value, str) and (choice := value.lower().replace("-", "_")) in choices:
        return choice
    raise Invalid(f"{field} must be one of {', '.join(choices)}; not {quoted(value)}.", field=field)


def parse_function(value: object, field: str) -> None:
    if not callable(value):
        raise Invalid(
            f"{field} must be a function, not a {type(value).__name__}. Don't call it yourself.",
            field=field,
        )
    if inspect.isgeneratorfunction(value) or inspect.isasyncgenfunction(value):
        raise Invalid(
            f"{field} is a generator, whose work would start only after the call. Return a list.",
            field=field,
        )
