"""Which routes are metered, which are free, and which can't be let through."""

import re

from msgspec import Struct

from earmark._values.names import quoted
from earmark.errors import Invalid


class Api(Struct, frozen=True):
    path_ending: str
    maker: str
    """With `flavor`, the names under which genai-prices knows how to read its usage."""
    flavor: str
    limit_fields: tuple[str, ...] = ()
    """The request's fields that limit output. The first is set if there is none."""
    lowest_limit: int = 1


CHAT = Api("/chat/completions", "openai", "chat", ("max_completion_tokens", "max_tokens"))
RESPONSES = Api("/responses", "openai", "responses", ("max_output_tokens",), lowest_limit=16)
COMPACTION = Api("/responses/compact", "openai", "responses")
EMBEDDINGS = Api("/embeddings", "openai", "embeddings")
MESSAGES = Api("/v1/messages", "anthropic", "default", ("max_tokens",))

_FREE_METHODS = ("GET", "HEAD", "OPTIONS", "DELETE")
_FREE_POSTS = re.compile(
    r"/(messages/count_tokens|responses/input_tokens|moderations|oauth/token|cancel"
    r"|(v1|openai)/(files|uploads(/[\w-]+/(parts|complete))?|conversations(/[\w-]+(/items)?)?))\Z"
)


def paid_api(method: str, path: str) -> Api | None:
    """None for a free route. Raises `Invalid` for one that may cost money and can't be metered."""
    if method in _FREE_METHODS:
        return None
    if method == "POST":
        for api in (CHAT, RESPONSES, COMPACTION, EMBEDDINGS, MESSAGES):
            if path.endswith(api.path_ending):
                return api
        if _FREE_POSTS.search(path):
            return None
    raise Invalid(
        f"{method} {quoted(path)} may cost money and can't be metered, so it was not sent. Only "
        "chat completions, responses, embeddings and messages can. Reserve for it yourself, and "
        "send it with an unmetered client.",
        field="route",
    )
