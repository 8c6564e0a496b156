"""Reads a list or the journal whole, from a server that gives it in pages."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from earmark._queries.journal import JournalPage, ReadJournal
from earmark._results import Event
from earmark._wire.routes import MAX_PAGE, Page


def whole_list(query: Any, page_size: int, read: Callable[[Any], Page[Any]]) -> list[Any]:
    items: list[Any] = []
    wanted = query.limit
    while True:
        size = page_size if wanted is None else min(page_size, wanted - len(items))
        page = read(replace(query, limit=size))
        items += page.items
        if page.next is None or len(items) == wanted:
            return items
        query = replace(query, after=query.position(items[-1]))


def whole_journal(query: ReadJournal, read: Callable[[ReadJournal], JournalPage]) -> JournalPage:
    events: list[Event] = []
    wanted, end = query.limit, None
    while True:
        size = MAX_PAGE if wanted is None else min(MAX_PAGE, wanted - len(events))
        page = read(replace(query, limit=size))
        end = page.end if end is None else end
        events += page.events[::-1] if query.newest else page.events
        if len(page.events) < size or len(events) == wanted:
            return JournalPage(events[::-1] if query.newest else events, end, page.next)
        if query.newest:
            query = replace(query, until=events[-1].cursor - 1)
        else:
            query = replace(query, after=events[-1].cursor, until=end)
