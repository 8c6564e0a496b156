"""Turns a reply into the token counts that it is billed for."""

from typing import Any

from genai_prices import Usage
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import Provider
from msgspec import Struct

from earmark.adapters.meter._calls import PRICE_FIELDS, ModelCall
from earmark.adapters.meter._prompts import objects
from earmark.adapters.meter._routes import CHAT, RESPONSES


class Work(Struct, frozen=True):
    """What one model did for a call."""

    usage: Usage
    model: str | None
    price_context: dict[str, str]
    by_asked_model: bool
    """`model` is then only the provider's name for the one in the request."""


def read_usage(call: ModelCall, provider: Provider, reply: dict[str, Any]) -> list[Work]:
    """Raises `ValueError` if the reply has none that can be read."""
    reader = _reader(call, provider)
    model, usage = reader.extract_usage(reply, api_flavor=call.api.flavor)
    if call.api is RESPONSES:
        usage += _searches(reply)
    context = _price_context(call, reply)
    steps = list(objects(reply["usage"].get("iterations")))
    fell_back = any(step.get("type") == "fallback_message" for step in steps)
    work = [Work(usage, model, context, by_asked_model=not fell_back)]
    for step in steps:
        step_model = step["model"] if isinstance(step.get("model"), str) else None
        was_declined = fell_back and step_model != model
        if was_declined or step.get("type") not in ("message", "fallback_message"):
            _, usage = reader.extract_usage({"usage": step}, api_flavor=call.api.flavor)
            work.append(Work(usage, step_model, context, by_asked_model=step_model is None))
    return work


def _searches(response: dict[str, Any]) -> Usage:
    """OpenAI charges for these, but shows them only as items of the output."""
    kinds = [item.get("type") for item in objects(response.get("output"))]
    return Usage(
        web_searches=kinds.count("web_search_call"),
        storage_searches=kinds.count("file_search_call"),
    )


def _reader(call: ModelCall, provider: Provider) -> Provider:
    """Others who offer chat completions differ on whether the output includes reasoning."""
    if call.api is CHAT and any(each.api_flavor == "chat" for each in provider.extractors or ()):
        return provider
    return get_snapshot().find_provider(None, call.api.maker, None)


def _price_context(call: ModelCall, reply: dict[str, Any]) -> dict[str, str]:
    said = reply | reply["usage"]
    served = {name: said[name] for name in PRICE_FIELDS if isinstance(said.get(name), str)}
    if served.get("service_tier") == "flex":  # A discount counts only where it was asked for.
        del served["service_tier"]
    return call.price_context | served
