"""Errors as RFC 9457 problem bodies, and back."""

from datetime import datetime
from decimal import Decimal
from functools import cache
from typing import Any, get_type_hints

import msgspec

from earmark import _results, errors
from earmark._results import shared
from earmark.errors import EarmarkError, Forbidden, Invalid, NotFound, RateLimited, Unavailable

MEDIA_TYPE = "application/problem+json"
_STATUSES = {Invalid: 400, Forbidden: 403, NotFound: 404, RateLimited: 429, Unavailable: 503}
_CONFLICT = 409


def problem_of(error: EarmarkError, status: int | None = None) -> dict[str, Any]:
    """`title` is the error's class, and its attributes stand beside the standard members."""
    kind = next(each for each in type(error).__mro__ if each.__name__ in errors.__all__)
    if isinstance(error, Forbidden) and error.bad_token:
        status = 401
    facts = {name: value for name, value in vars(error).items() if name in _facts_of(kind)}
    return {
        "type": f"urn:earmark:error:{kind.__name__}",
        "title": kind.__name__,
        "status": status or _STATUSES.get(kind, _CONFLICT),
        "detail": str(error),
        **facts,
    }


def error_in(problem: dict[str, Any]) -> EarmarkError:
    kind = getattr(errors, str(problem.get("title")), None)
    if not (isinstance(kind, type) and issubclass(kind, EarmarkError)):
        kind = Unavailable  # A later server's error. Whatever it is, it permits nothing.
    facts = {
        name: msgspec.convert(problem[name], annotation)
        for name, annotation in _facts_of(kind).items()
        if name in problem
    }
    return kind(str(problem.get("detail")), **facts)


@cache
def _facts_of(kind: type) -> dict[str, Any]:
    names = {"datetime": datetime, "Decimal": Decimal, **vars(_results), **vars(shared)}
    return get_type_hints(kind, localns=names)
