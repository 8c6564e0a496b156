"""The gateway's own errors, in the shape that each SDK reads."""

from typing import Any

import httpx2
from msgspec import Struct

from earmark._server.exchange import problem_for, retry_headers
from earmark._server.gateway.upstreams import Dialect
from earmark._server.ledger import Ledger
from earmark._values.amounts import encode_json
from earmark._wire.problems import facts_in
from earmark.adapters.meter._rejections import was_never_sent
from earmark.errors import EarmarkError, Frozen, Invalid, NoRoom, Unavailable

_OPERATORS_SETTINGS = ("model", "allowance", "unseen_input_tokens")
_STATUSES: dict[type, int] = {NoRoom: 402, Frozen: 403}
_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
}


class ProviderFailed(Unavailable):
    status = 502


class ProviderSilent(ProviderFailed):
    status = 504


class BadSetup(ProviderFailed):
    """Only the operator can mend it, so a retry is of no use."""


class Refusal(Struct, frozen=True):
    status: int
    headers: dict[str, str]
    body: bytes


def failure_of(error: httpx2.HTTPError) -> ProviderFailed:
    """Another library's message may hold an address or a key, so only its class is shown."""
    cause = type(error).__name__
    if was_never_sent(error):
        return ProviderFailed(f"The provider can't be reached ({cause}). Nothing was spent.")
    kind = ProviderSilent if isinstance(error, httpx2.TimeoutException) else ProviderFailed
    return kind(f"The provider's reply did not arrive whole ({cause}). It may have been billed.")


def refusal_of(error: EarmarkError, api: Dialect, ledger: Ledger) -> Refusal:
    problem: dict[str, Any]
    if isinstance(error, ProviderFailed):
        problem = {"title": "Unavailable", "status": error.status, "detail": str(error)}
    else:
        problem = problem_for(error, ledger, _STATUSES.get(type(error)))
    status, message = problem["status"], problem["detail"]
    if isinstance(error, Invalid) and error.field in _OPERATORS_SETTINGS:
        message += " The gateway's operator sets up its meter."
    details: dict[str, Any] = {
        "type": _TYPES.get(status, "api_error"),
        "message": message,
        "code": problem["title"],
        "earmark": facts_in(problem),
    }
    if api == "openai":
        body: dict[str, Any] = {"error": details | {"param": problem.get("field")}}
    else:
        body = {"type": "error", "error": details}
    return Refusal(status, _headers(error, status), encode_json(body))


def _headers(error: EarmarkError, status: int) -> dict[str, str]:
    headers = {"content-type": "application/json"}
    if isinstance(error, BadSetup) or not isinstance(error, Unavailable):
        headers["x-should-retry"] = "false"
    return headers | retry_headers(error, status)
