"""Finds a model's prices: the user's own, or those of genai-prices."""

import re
from collections.abc import Mapping
from contextlib import suppress

from genai_prices import Usage
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ClauseEquals, ModelInfo, ModelPrice, Provider

from earmark._values.amounts import parse_amount, to_decimal
from earmark._values.names import parse_word, quoted
from earmark.errors import Invalid

_EXAMPLE = '{"my-model": {"input_mtok": "3", "output_mtok": "15"}}'
_RELEASE = re.compile(r"([-@](\d{4}-\d\d-\d\d|\d{8}|\d{4}|latest|preview|v\d+))+\Z")


def provider_at(url: str, maker: str) -> Provider:
    """A host that genai-prices doesn't know, such as a proxy, is taken to be the API's maker."""
    with suppress(LookupError):
        return get_snapshot().find_provider(None, None, url)
    return get_snapshot().find_provider(None, maker, None)


def listed_model(provider: Provider, name: str) -> ModelInfo | None:
    try:
        _, model = get_snapshot().find_provider_model(name, provider, None, None)
    except LookupError:
        return None
    is_first_party = provider.id in ("openai", "anthropic") and not name.startswith("ft:")
    return None if is_first_party and _only_starts_like(model, name.lower()) else model


def _only_starts_like(model: ModelInfo, name: str) -> bool:
    """Some entries match any ending, which would give a typo or a newer model an old price."""
    stem = _RELEASE.sub("", name)
    return stem != model.id and model.is_match(name + "~") and model.is_match(stem[:-1])


def parse_prices(prices: object) -> dict[str, ModelInfo]:
    get_snapshot()  # Loading the list is slow, so it shouldn't fall to the first call.
    if prices is None:
        return {}
    if not isinstance(prices, Mapping) or not all(isinstance(p, Mapping) for p in prices.values()):
        raise Invalid(f"prices must look like {_EXAMPLE}.", field="prices")
    named = {parse_word(name, "model").lower(): rates for name, rates in prices.items()}
    return {
        name: ModelInfo(name, ClauseEquals(name), prices=_parse_rates(name, rates))
        for name, rates in named.items()
    }


def _parse_rates(model: str, rates: Mapping[object, object]) -> ModelPrice:
    for key in rates:
        if getattr(ModelPrice(), str(key), "unknown") is not None:
            raise Invalid(
                f"{quoted(key)} is no price that genai-prices knows. Write {_EXAMPLE}, and add "
                "cache_read_mtok or cache_write_mtok as needed.",
                field="prices",
            )
    price = ModelPrice(
        **{str(key): to_decimal(parse_amount(rate, "price")) for key, rate in rates.items()}
    )
    try:
        price.calc_price(Usage())
    except ValueError as error:
        raise Invalid(
            f"The prices of {quoted(model)} are incomplete: {error}.", field="prices"
        ) from None
    return price
