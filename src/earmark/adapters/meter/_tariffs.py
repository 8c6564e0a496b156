"""What a call can cost at most, and what it did cost, in an envelope's unit."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from genai_prices.types import ModelInfo, TieredPrices
from msgspec import Struct

from earmark._values.amounts import MAX_AMOUNT, ONE, Units, parse_amount
from earmark._values.names import quoted
from earmark.adapters.meter._calls import ModelCall
from earmark.adapters.meter._prices import listed_model, provider_at
from earmark.adapters.meter._routes import EMBEDDINGS
from earmark.adapters.meter._terms import Terms
from earmark.adapters.meter._usage import Work, read_usage
from earmark.errors import Invalid

_MILLION = 10**6


class WorstCase(Struct, frozen=True):
    fixed: Units
    per_output_token: Units

    def at(self, output_limit: int) -> Units:
        return self.fixed + self.per_output_token * output_limit

    def output_within(self, amount: Units) -> int:
        return (amount - self.fixed) // self.per_output_token


class Cost(Struct, frozen=True):
    amount: Units = 0
    is_whole: bool = False
    """If not, the call cost at least this much."""


class Tariff:
    """Prices one call. An envelope in tokens needs no prices, and only USD has listed ones."""

    def __init__(self, call: ModelCall, unit: str, own_prices: dict[str, ModelInfo]) -> None:
        self._call, self._unit, self._own_prices = call, unit, own_prices
        self._counts_tokens = unit.lower() == "tokens"
        self._provider = provider_at(call.url, call.api.maker)

    def worst_case(self, terms: Terms) -> WorstCase:
        """Raises `Invalid` if there is none."""
        call, tokens = self._call, self._input_tokens(terms)
        per_input, per_output, per_request = self._dearest_rates(tokens)
        per_output *= call.choices
        fixed = tokens * per_input + call.predicted_tokens * per_output + per_request
        if call.prompt.unbounded_by is not None:
            if terms.allowance is None:
                raise Invalid(
                    f"This call has no worst case, because of {call.prompt.unbounded_by}, so it "
                    "was not sent. Give the meter an allowance to hold for such calls.",
                    field="allowance",
                )
            fixed += terms.allowance
        return WorstCase(fixed, per_output)

    def cost(self, reply: dict[str, Any]) -> Cost:
        try:
            parts = [self._cost_of(work) for work in read_usage(self._call, self._provider, reply)]
        except (ValueError, Invalid):
            return Cost()
        total = sum(part or 0 for part in parts)
        return Cost(total, is_whole=None not in parts) if total <= MAX_AMOUNT * ONE else Cost()

    def _input_tokens(self, terms: Terms) -> int:
        prompt = self._call.prompt
        if not prompt.has_unseen_part:
            return prompt.tokens
        if terms.unseen_input_tokens is not None:
            return prompt.tokens + terms.unseen_input_tokens
        listed = listed_model(self._provider, self._call.model)
        if listed is None or listed.context_window is None:
            self._dearest_rates(prompt.tokens)  # A misspelt model is the likelier mistake.
            raise Invalid(
                "This call refers to a file or to stored input, and the context window of "
                f"{quoted(self._call.model)} is not known, so it was not sent. Give the meter "
                "unseen_input_tokens.",
                field="unseen_input_tokens",
            )
        return max(prompt.tokens, listed.context_window)

    def _dearest_rates(self, input_tokens: int) -> tuple[Units, Units, Units]:
        """For an input token, an output token and the request itself."""
        if self._counts_tokens:
            return ONE, ONE, 0
        call = self._call
        for name in call.advisors:
            self._need(name)
        model = self._need(call.model)
        # The provider may serve a call at the standard tier, whichever was asked for.
        rates = [
            (key, _dearest_tier(price, input_tokens))
            for context in (None, call.price_context)
            for key, price in vars(model.get_prices(call.at, context)).items()
            if price is not None and (call.may_cache_for_an_hour or "_1h_" not in key)
        ]
        needed = {"input_mtok"} if call.api is EMBEDDINGS else {"input_mtok", "output_mtok"}
        if missing := needed - {key for key, _ in rates}:
            raise self._no_price(call.model, min(missing))
        by_token = [(key, rate) for key, rate in rates if key.endswith("_mtok")]
        return (
            _most((rate for key, rate in by_token if not key.startswith("output")), _MILLION),
            _most((rate for key, rate in by_token if key.startswith("output")), _MILLION),
            _most((rate for key, rate in rates if key == "requests_kcount"), 1000),
        )

    def _cost_of(self, work: Work) -> Units | None:
        if self._counts_tokens:
            counts = map(work.usage.reported_value, ("input_tokens", "output_tokens"))
            return sum(map(int, counts)) * ONE
        names = [work.model] if work.model else []
        model = self._find([*names, self._call.model] if work.by_asked_model else names)
        if model is None:
            return None
        price = model.calc_price(
            work.usage,
            self._provider,
            genai_request_timestamp=self._call.at,
            price_context=work.price_context,
        )
        return parse_amount(price.total_price)

    def _find(self, names: list[str]) -> ModelInfo | None:
        """The user's price under any of the names comes before a listed one."""
        listed = [model for name in names if (model := listed_model(self._provider, name))]
        for name in (*names, *(model.id for model in listed)):
            if own := self._own_prices.get(name.lower()):
                return own
        return listed[0] if listed and self._unit.upper() == "USD" else None

    def _need(self, name: str) -> ModelInfo:
        if model := self._find([name]):
            return model
        raise self._no_price(name, "price")

    def _no_price(self, model: str, what: str) -> Invalid:
        return Invalid(
            f"The model {quoted(model)} has no {what} in {self._unit}, so the call was not sent. "
            "Check its spelling, or give the meter its prices per million tokens: "
            f'prices={{{quoted(model)}: {{"input_mtok": …, "output_mtok": …}}}}.',
            field="model",
        )


def _dearest_tier(price: Decimal | TieredPrices, input_tokens: int) -> Decimal:
    if isinstance(price, Decimal):
        return price
    return max([price.base, *(tier.price for tier in price.tiers if input_tokens > tier.start)])


def _most(rates: Iterable[Decimal], per: int) -> Units:
    """For one of `per`, rounded up."""
    return -(-parse_amount(max(rates, default=0)) // per)
