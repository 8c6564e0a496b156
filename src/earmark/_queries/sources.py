"""How fresh usage tables are, and which of their rows need a look."""

from msgspec import Struct

from earmark._queries.paging import page_of
from earmark._results.sources import FlaggedRow, Source
from earmark._rules.base import Listing, Lookup, Query, Tx
from earmark._rules.budgets.places import Place
from earmark._rules.sources.capturing import refuse_other_feed
from earmark._rules.sources.rows import (
    MAX_FLAGGED,
    FlaggedRows,
    SourceRow,
    find_source,
    source_info,
)
from earmark._values.times import Micros


class GetSource(Query[Source], frozen=True):
    name: str


class ListSources(Listing[list[Source]], frozen=True):
    """Those of the envelopes under a path."""

    prefix: str | None
    limit: int | None = None


class ListFlaggedRows(Listing[list[FlaggedRow]], frozen=True):
    name: str
    limit: int | None = None

    @staticmethod
    def position(item: FlaggedRow) -> str:
        return item.key


class Progress(Struct, frozen=True):
    bookmark: str
    position: int
    now: Micros
    """A follower that then reads its table's log to the end has caught up as of this."""


class GetProgress(Query[Progress], frozen=True):
    name: str
    feed: str | None = None


class SourcesUnder(Lookup[SourceRow], frozen=True):
    sql_name = "sources_under"
    returns = SourceRow

    path: str | None


def get_source(query: GetSource, tx: Tx) -> Source:
    return source_info(tx, find_source(tx, query.name))


def list_sources(query: ListSources, tx: Tx) -> list[Source]:
    active = [row for row in tx.stream(SourcesUnder(query.prefix)) if row.state == "active"]
    return [source_info(tx, row) for row in page_of(query, active, query.limit)]


def list_flagged_rows(query: ListFlaggedRows, tx: Tx) -> list[FlaggedRow]:
    source = find_source(tx, query.name)
    rows = FlaggedRows(source.name, source.truncated, query.after, query.limit or MAX_FLAGGED)
    return [row.info() for row in tx.stream(rows)]


def get_progress(query: GetProgress, tx: Tx) -> Progress:
    source = find_source(tx, query.name)
    refuse_other_feed(source, query.feed)
    return Progress(source.bookmark, source.position, tx.now)


def sources_at(tx: Tx, place: Place) -> tuple[Source, ...]:
    names = (name for envelope in reversed(place.envelopes) for name in envelope.sources)
    return tuple(source_info(tx, tx.need(SourceRow, name)) for name in names)
