"""Many calls in one request, which is how the Python client talks to a server."""

from hashlib import blake2b
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

MAX_CALLS = 256
MAX_BODY_BYTES = 4_000_000
PENDING_AFTER_SECONDS = 0.5


class Call(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """`op` is a route without `/v1/`. Send a command again with its `id` and `resent`."""

    op: str
    args: dict[str, Any] = {}
    id: Annotated[str, Meta(pattern=r"^[0-9a-f]{32}$(?!\n)")] | None = None
    resent: bool = False
    actor: str | None = None
    timeout: Annotated[float, Meta(ge=0, le=10**9)] | None = None
    traceparent: str | None = None


class Batch(Struct, frozen=True, forbid_unknown_fields=True):
    """Each call is atomic by itself. A query comes alone."""

    calls: Annotated[list[Call], Meta(min_length=1, max_length=MAX_CALLS)]
    host: str | None = None
    pid: Annotated[int, Meta(ge=0, lt=2**31)] = 0


class Answer(Struct, frozen=True, omit_defaults=True):
    """With `pending`, the call waits for a lock: send it again to hear how it ended.

    With `used_up`, its `id` was answered before and takes no new effect: send it with a new one.
    """

    result: Raw = field(default_factory=lambda: Raw(b"null"))
    problem: dict[str, Any] | None = None
    pending: bool = False
    used_up: bool = False


class Answers(Struct, frozen=True):
    """`ledger` changes only if the ledger is replaced. `now` is its time, in microseconds."""

    answers: list[Answer]
    ledger: str
    now: int


def own_request_id(id: str, actor: str, route: str) -> str:
    """No caller can name another's request. The start, which is a time, keeps ids in order."""
    return id[:12] + blake2b(f"{actor}\n{route}\n{id}".encode(), digest_size=16).hexdigest()[:20]
