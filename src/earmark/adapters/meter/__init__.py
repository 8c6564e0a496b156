"""A hard cap on model calls: `earmark.meter` and `earmark.metering`."""

from collections.abc import Mapping
from typing import TypeVar

from earmark._client.clients import AsyncClient, Client
from earmark._values.amounts import Amount
from earmark._values.times import Duration
from earmark.adapters.meter._accounts import metering, parse_account
from earmark.adapters.meter._terms import DEFAULT_OUTPUT_LIMIT, DEFAULT_RATE_WAIT, parse_terms

__all__ = ["meter", "metering"]

Sdk = TypeVar("Sdk")


def meter(
    client: Sdk,
    em: Client | AsyncClient,
    envelope: str,
    *,
    labels: Mapping[str, str] | None = None,
    wait: Duration = 0,
    prices: Mapping[str, Mapping[str, Amount]] | None = None,
    default_output_limit: int = DEFAULT_OUTPUT_LIMIT,
    shrink_to: int | None = None,
    unseen_input_tokens: int | None = None,
    allowance: Amount | None = None,
    rate: str | None = None,
    rate_wait: Duration = DEFAULT_RATE_WAIT,
) -> Sdk:
    """A copy of an OpenAI or Anthropic client, blocking or async, that spends from `envelope`.

    Each attempt reserves its worst case before it is sent, waiting up to `wait` for room, and
    commits what the reply's usage says. A refusal is raised as `NoRoom`, and is not retried.

    `prices` adds or replaces models: `{"my-model": {"input_mtok": 3, "output_mtok": 15}}`. A call
    that sets no output limit gets `default_output_limit`. With `shrink_to`, a limit that the
    budget can't pay for is lowered, down to that many tokens.

    A call that refers to a file or a stored conversation holds `unseen_input_tokens` for it, by
    default the model's context window. One with no worst case, such as a web search, is refused
    unless `allowance` says how much more to hold.

    `rate` names a shared rate limit. Each attempt waits up to `rate_wait` for its turn, and the
    provider's `Retry-After` pauses all who share it.
    """
    try:
        from earmark.adapters.meter._attempts import Meter
        from earmark.adapters.meter._sdks import metered_copy
    except ModuleNotFoundError as missing:
        missing.add_note("earmark.meter needs an extra: pip install 'earmark[meter]'")
        raise
    account = parse_account(em, envelope, labels, wait)
    terms = parse_terms(
        default_output_limit=default_output_limit,
        shrink_to=shrink_to,
        unseen_input_tokens=unseen_input_tokens,
        allowance=allowance,
        rate=rate,
        rate_wait=rate_wait,
    )
    metered: Sdk = metered_copy(client, Meter(terms, prices), account)
    return metered
