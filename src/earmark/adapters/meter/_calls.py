"""Reads a request's body, and writes the one that is sent in its place."""

from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, json

from earmark.adapters.meter._prompts import Prompt, read_prompt
from earmark.adapters.meter._routes import CHAT, MESSAGES, Api
from earmark.errors import Invalid

PRICE_FIELDS = ("service_tier", "speed", "inference_geo")
"""Requests and replies name with these what picks one of a model's prices."""

_Limit = Annotated[int, Meta(gt=0, le=10**9)]
_Count = Annotated[int, Meta(ge=0, le=10**9)]
_ModelName = Annotated[str, Meta(max_length=200, pattern=r"^[ -~]+\Z")]


class _Thinking(Struct):
    budget_tokens: _Count | None = None


class _Tool(Struct):
    model: _ModelName | None = None


class _Request(Struct):
    """The fields that the meter counts on. The provider checks the rest."""

    model: _ModelName
    max_tokens: _Count | None = None
    max_completion_tokens: _Limit | None = None
    max_output_tokens: _Limit | None = None
    n: Annotated[int, Meta(gt=0, le=1000)] | None = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    thinking: _Thinking | None = None
    tools: list[_Tool] | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None


class ModelCall(Struct, kw_only=True):
    api: Api
    url: str
    at: datetime
    fields: dict[str, Any]
    model: str
    advisors: list[str]
    """Other models that the provider may ask on this call's behalf."""
    prompt: Prompt
    output_limit: int
    thinking_budget: int
    choices: int
    predicted_tokens: int
    """Billed as output even where they are rejected."""
    price_context: dict[str, str]
    may_cache_for_an_hour: bool
    streams: bool
    hides_usage: bool
    """The meter asked for the stream's usage, and the caller doesn't expect that chunk."""

    def body(self, output_limit: int) -> bytes:
        """Always encoded anew, so that the provider can't read it otherwise than we did."""
        fields = dict(self.fields)
        given = [name for name in self.api.limit_fields if fields.get(name) is not None]
        for name in given or self.api.limit_fields[:1]:
            fields[name] = min(fields[name], output_limit) if given else output_limit
        if self.hides_usage:
            fields["stream_options"] = (fields.get("stream_options") or {}) | {
                "include_usage": True
            }
        return json.encode(fields)


def read_call(api: Api, url: str, body: bytes, default_output_limit: int) -> ModelCall:
    fields, request = _parse(api, body)
    plain = json.encode(fields)
    limits = [fields[name] for name in api.limit_fields if fields.get(name) is not None]
    usual_limit = max(default_output_limit, api.lowest_limit) if api.limit_fields else 0
    asks_for_usage = (request.stream_options or {}).get("include_usage") is True
    return ModelCall(
        api=api,
        url=url,
        at=datetime.now(UTC),
        fields=fields,
        model=request.model,
        advisors=[tool.model for tool in request.tools or () if tool.model and api is MESSAGES],
        prompt=read_prompt(api, fields, len(plain)),
        output_limit=max(limits, default=usual_limit),
        thinking_budget=(request.thinking and request.thinking.budget_tokens) or 0,
        choices=request.n or 1,
        predicted_tokens=len(json.encode(fields["prediction"])) if "prediction" in fields else 0,
        price_context={name: fields[name] for name in PRICE_FIELDS if fields.get(name)},
        may_cache_for_an_hour=b'"ttl":"1h"' in plain,
        streams=bool(request.stream),
        hides_usage=api is CHAT and bool(request.stream) and not asks_for_usage,
    )


def _parse(api: Api, body: bytes) -> tuple[dict[str, Any], _Request]:
    try:
        fields = json.decode(body, type=dict[str, Any])
        request = msgspec.convert(fields, _Request)
    except msgspec.DecodeError as error:  # It names a field or a position, and never a value.
        problem = str(error)
    except (UnicodeDecodeError, RecursionError):
        problem = "it is not plain JSON"
    else:
        if api is MESSAGES or request.max_tokens != 0:
            return fields, request
        problem = "a max_tokens of 0 is no limit"
    raise Invalid(f"This request can't be metered, so it was not sent: {problem}.", field="body")
