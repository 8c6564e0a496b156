"""How one operation is named and spelled over HTTP."""

from base64 import b64decode, urlsafe_b64encode
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar, get_args

from msgspec import Struct

from earmark._engine.receipts import answer_type
from earmark._queries.paging import foreign_cursor
from earmark._rules.base import Listing, Query
from earmark._values.names import maybe_note
from earmark._wire.kinds import FLAG, KEY, LABELS, NAME, NOTE, WORD, Field, Kind, count, shape
from earmark.errors import Invalid

T = TypeVar("T")

MAX_PAGE = 1000
MAX_PAGE_OF_VALUES = 50
"""Each of those items may hold a megabyte."""
_USUAL_PAGE = 100


class Page(Struct, Generic[T], frozen=True):
    """Part of a list. Unless `next` is null, pass it as `after` to read on."""

    items: list[T]
    next: str | None


class Route(NamedTuple):
    name: str
    kind: type
    summary: str
    arguments: Kind
    page_size: int | None

    @property
    def is_query(self) -> bool:
        return issubclass(self.kind, Query)

    @property
    def method(self) -> str:
        fields = self.arguments.schema["properties"].values()
        is_flat = all(each.get("type") not in ("array", "object") for each in fields)
        return "GET" if self.is_query and is_flat else "POST"

    @property
    def answer(self) -> Any:
        whole = answer_type(self.kind)
        return Page.__class_getitem__(get_args(whole)[0]) if self.page_size else whole  # type: ignore[attr-defined]


def route(
    name: str, kind: type, summary: str, *fields: Field, make: Callable[..., Any] | None = None
) -> Route:
    return Route(name, kind, summary, shape(make or kind, *fields), None)


def listing(name: str, kind: type, summary: str, *fields: Field, most: int = MAX_PAGE) -> Route:
    paging = Field("limit", count(1, most), min(most, _USUAL_PAGE)), Field("after", _CURSOR, None)
    return Route(name, kind, summary, shape(kind, *fields, *paging), most)


def page_for(query: Listing[Any], limit: int, items: list[Any]) -> Page[Any]:
    return Page(items, _cursor(query.position(items[-1])) if len(items) == limit else None)


def _cursor(position: str) -> str:
    return urlsafe_b64encode(position.encode()).decode().rstrip("=")


def _position(cursor: Any, field: str) -> str | None:
    try:
        return maybe_note(b64decode(cursor + "=" * (-len(cursor) % 4), "-_", True).decode())
    except (TypeError, ValueError, Invalid):
        raise foreign_cursor() from None


_CURSOR = Kind({"type": "string", "description": "The last page's `next`."}, _position, _cursor)

PREFIX = Field("prefix", NAME, None)
ONLY_OWN = Field("only_own", FLAG, False)
ID = Field("id", WORD)
ENVELOPE = Field("envelope", NAME, attribute="path")
ON_HOLD = ID, Field("envelope", NAME, None, "path")
DESCRIPTION = (
    Field("key", KEY, None),
    Field("kind", WORD, None),
    Field("note", NOTE, None),
    Field("labels", LABELS, {}),
)
