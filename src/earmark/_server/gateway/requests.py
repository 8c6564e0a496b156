"""What of an agent's request goes on to the provider. All else stays here."""

import re
from typing import Any

import httpx2
import msgspec
from starlette.requests import Request

from earmark._server.exchange import TooLarge, decoded
from earmark._server.gateway.upstreams import Upstream
from earmark._values.names import quoted
from earmark.adapters.meter._routes import CHAT, COMPACTION, EMBEDDINGS, MESSAGES, RESPONSES, Api
from earmark.errors import Forbidden, Invalid

MAX_BODY_BYTES = 32_000_000
MAX_JSON_MARKS = 1_000_000
"""Reading a body takes the event loop, and its time goes by the values more than by the bytes."""

_POSTS: dict[str, dict[str, Api | None]] = {
    "openai": {
        "chat/completions": CHAT,
        "responses": RESPONSES,
        "responses/compact": COMPACTION,
        "embeddings": EMBEDDINGS,
        "responses/input_tokens": None,
        "moderations": None,
    },
    "anthropic": {"messages": MESSAGES, "messages/count_tokens": None},
}
_MODELS = re.compile(r"models(/[A-Za-z0-9][\w.:@-]{0,199})?", re.ASCII)
_QUERY_FIELDS = ("beta", "limit", "after_id", "before_id")
_HEADERS = (b"anthropic-version", b"anthropic-beta", b"openai-beta", b"user-agent")
_CONNECT_SECONDS = 10
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


class Route(msgspec.Struct, frozen=True):
    address: str
    paid_api: Api | None


def route_of(request: Request, upstream: Upstream) -> Route:
    path, posts = request.path_params["path"].removeprefix("v1/"), _POSTS[upstream.api]
    is_known = path in posts if request.method == "POST" else _MODELS.fullmatch(path)
    if request.method not in ("GET", "POST") or not is_known:
        raise Forbidden(
            f"The gateway doesn't pass on {request.method} {quoted(path)}, which may cost money "
            f"that it can't meter or reach what others have stored. {upstream.name} takes GET "
            f"models, and POST {', '.join(posts)}."
        )
    for name in request.query_params:
        if name not in _QUERY_FIELDS:
            raise Invalid(
                f"The gateway doesn't pass on the query field {quoted(name)}. Leave it out.",
                field="query",
            )
    return Route(f"{upstream.root}/{path}", posts.get(path))


def fields_in(body: bytes) -> dict[str, Any]:
    if len(body) > MAX_JSON_MARKS and sum(map(body.count, b",[{")) > MAX_JSON_MARKS:
        raise TooLarge(
            f"The body has over {MAX_JSON_MARKS:,} commas and opening brackets. Send less at once.",
            field="body",
        )
    fields: dict[str, Any] = decoded(body, _decode_object)
    if fields.get("background") and not fields.get("stream"):
        raise Invalid(
            "A background response can't be fetched through the gateway. Stream it, or leave "
            "background out.",
            field="background",
        )
    return fields


def outgoing(
    request: Request, route: Route, upstream: Upstream, fields: dict[str, Any] | None
) -> httpx2.Request:
    """Without the key. The body of a paid call is the meter's to write."""
    headers = [(name, value) for name, value in request.headers.raw if name in _HEADERS]
    if not all(value.isascii() and value.decode().isprintable() for _, value in headers):
        raise Invalid("A header for the provider is not plain ASCII. Correct it.", field="headers")
    # Encoded anew, so that the provider can't read it otherwise than we did.
    body = None if fields is None or route.paid_api else msgspec.json.encode(fields)
    if fields is not None:
        headers.append((b"content-type", b"application/json"))
    seconds = upstream.silence_seconds
    timeout = httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS))
    return httpx2.Request(
        request.method,
        route.address,
        params={name: value[:200] for name, value in request.query_params.items()} or None,
        headers=[(name, value.strip()) for name, value in headers],
        content=body,
        extensions={"timeout": timeout.as_dict()},
    )
