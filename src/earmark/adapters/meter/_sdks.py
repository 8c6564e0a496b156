"""Puts the meter under a copy of an SDK's client."""

import copy
from typing import Any

import httpx2

from earmark.adapters.meter._accounts import Account
from earmark.adapters.meter._attempts import Meter
from earmark.adapters.meter._transports import AsyncMeteredTransport, MeteredTransport
from earmark.errors import EarmarkError, Invalid


def sdk_of(client: object) -> str:
    """Either "openai" or "anthropic", found without importing the one that isn't used."""
    for kind in type(client).__mro__:
        package = kind.__module__.partition(".")[0]
        if package in ("openai", "anthropic") and kind.__name__ == "BaseClient":
            return package
    raise Invalid(
        "Only a client such as openai.OpenAI() or anthropic.AsyncAnthropic() can be metered, "
        f"not a {type(client).__name__}.",
        field="client",
    )


def async_sdk_of(client: Any) -> str:
    sdk = sdk_of(client)
    if isinstance(client._client, httpx2.Client):
        name = type(client).__name__
        raise Invalid(f"This needs an async client: Async{name}, not {name}.", field="client")
    return sdk


def metered_copy(client: Any, meter: Meter, account: Account) -> Any:
    sdk = sdk_of(client)
    http = _metered_http(client._client, meter, account)
    metered = client.copy(http_client=http)
    if sdk == "anthropic":
        is_async = isinstance(http, httpx2.AsyncClient)
        return metered.with_middleware(_unwrap_async if is_async else _unwrap)
    return metered


def _metered_http(original: object, meter: Meter, account: Account) -> Any:
    """httpx2 has no public way to wrap the transports of a client that exists."""
    if not isinstance(original, httpx2.Client | httpx2.AsyncClient):
        raise Invalid(
            "To be metered, this client's http_client must come from httpx2, not httpx.",
            field="client",
        )
    kind: Any = MeteredTransport if isinstance(original, httpx2.Client) else AsyncMeteredTransport
    if isinstance(original._transport, kind):
        raise Invalid(
            "This client is metered already, and would pay twice. Meter the original, or change "
            "the envelope with earmark.metering.",
            field="client",
        )
    http: Any = copy.copy(original)
    http._transport = kind(original._transport, meter, account)
    http._mounts = {url: each and kind(each, meter, account) for url, each in http._mounts.items()}
    http._lender = original  # It would close the shared connections if it were collected.
    return http


# Anthropic's SDK turns any error from a transport into a connection error, which it retries.
# Its middleware runs between those two steps.
def _unwrap(request: Any, call_next: Any) -> Any:
    try:
        return call_next(request)
    except Exception as error:
        if not isinstance(ours := error.__cause__, EarmarkError):
            raise
    raise ours


async def _unwrap_async(request: Any, call_next: Any) -> Any:
    try:
        return await call_next(request)
    except Exception as error:
        if not isinstance(ours := error.__cause__, EarmarkError):
            raise
    raise ours
