"""How long a worker holds a task before it starts it: countdowns, etas and retries."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from earmark._lint.celery.tasks import Options
from earmark._lint.findings import Side, side, side_or
from earmark._lint.python.files import last_name
from earmark._lint.python.library import Span
from earmark._lint.values import NOTHING, Unknown, Value

_RETRY_DELAY, _BACKOFF_MAX, _MAX_RETRIES = 180, 600, 3
_DOUBLINGS_THAT_COUNT = 64


def delay_of_call(call: ast.Call, given: Value, options: Options) -> Side | None:
    for name in ("countdown", "eta"):
        if (value := given.entries.get(name)) and value.data is not None:
            return _delay(name, value)
    return _retry_delay(options) if last_name(call.func) == "retry" else None


def automatic_delays(options: Options) -> Iterator[Side]:
    errors, backoff = options.get("autoretry_for"), options.get("retry_backoff")
    given = (options.get("retry_kwargs") or NOTHING).entries
    if errors is None or errors.truth is False:
        if options.get("default_retry_delay"):
            yield _retry_delay(options)
    elif backoff and backoff.truth is not False:
        yield _longest_backoff(backoff, given.get("max_retries"), options)
    elif "countdown" in given:
        yield _delay("countdown", given["countdown"])
    else:
        yield _retry_delay(options)


def _retry_delay(options: Options) -> Side:
    name = "default_retry_delay"
    return side_or(_RETRY_DELAY, name, options.get(name), options.place)


def _longest_backoff(backoff: Value, retries: Value | None, options: Options) -> Side:
    name = "retry_backoff_max"
    most = side_or(_BACKOFF_MAX, name, options.get(name), options.place)
    factor = 1 if backoff.data is True else backoff.number
    count = (retries or options.stated("max_retries") or Value(_MAX_RETRIES)).number
    if factor is None or count is None or most.seconds is None:
        return most
    last = factor * 2 ** min(count - 1, _DOUBLINGS_THAT_COUNT)
    if last >= most.seconds:
        return most
    return Side("retry_backoff", last, backoff.place, "doubled up to the last retry")


def _delay(name: str, value: Value) -> Side:
    if isinstance(value.data, Span):
        return side(name, value.holding(max(0, value.data.seconds)))
    if isinstance(value.data, Unknown) and value.data.at_most is not None:
        return replace(side(name, value.holding(value.data.at_most)), note="at most")
    return side(name, value)
