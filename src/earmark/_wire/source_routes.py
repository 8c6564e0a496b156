"""The operations on usage tables."""

from typing import Any

from msgspec import UNSET

from earmark._queries import sources
from earmark._results.sources import SourceMode
from earmark._rules.sources import capturing, filing, settings
from earmark._rules.sources.rows import MAX_CHANGES
from earmark._values.names import MAX_NOTE_BYTES, maybe_note
from earmark._wire.kinds import (
    DURATION,
    DURATION_OR_0,
    FLAG,
    KEY,
    MOMENT,
    NAME,
    NOTE,
    SIGNED_AMOUNT,
    WORD,
    Field,
    Kind,
    choice,
    count,
    many,
    nullable,
    shape,
)
from earmark._wire.routes import PREFIX, listing, route
from earmark.errors import Invalid

_MAX_BOOKMARK = 100_000
"""It may hold a row's whole key."""


def _bookmark(value: Any, field: str) -> str:
    if not isinstance(value, str) or len(value) > _MAX_BOOKMARK:
        raise Invalid(f"{field} must be text of at most {_MAX_BOOKMARK:,} characters.", field=field)
    for start in range(0, len(value), step := MAX_NOTE_BYTES // 4):
        maybe_note(value[start : start + step], field)
    return value


_NAME = Field("name", WORD)
_FEED = Field("feed", NOTE, None)
_BOOKMARK = Kind({"type": "string", "maxLength": _MAX_BOOKMARK}, _bookmark)
_POSITION = count(0, 2**63 - 1)
_CHANGE = shape(
    capturing.Change,
    Field("kind", choice(capturing.ChangeKind)),
    Field("position", _POSITION),
    Field("key", KEY, ""),
    Field("amount", SIGNED_AMOUNT, None),
    Field("at", MOMENT, None),
    Field("path", many(nullable(NOTE), capturing.MAX_PIECES), ()),
    Field("bad_amount", NOTE, None),
    Field("bad_time", NOTE, None),
    Field("was", KEY, None),
    Field("copied", _POSITION, None),
)

# fmt: off
ROUTES = (
    route("sources/set", settings.SetSource, "Create a source, or change the settings given.",
        _NAME, Field("envelope", NAME, UNSET), Field("mode", choice(SourceMode), UNSET),
        Field("max_age", nullable(DURATION), UNSET),
        Field("archive_after", nullable(DURATION_OR_0), UNSET)),
    route("sources/refile", filing.Refile,
        "Move rows to envelopes that were made since. Pass the answer as `after` until it is null.",
        _NAME, Field("after", KEY, None)),
    route("sources/remove", settings.RemoveSource,
        "Remove a source. `forget` takes its usage back too; repeat that until it answers true.",
        _NAME, Field("forget", FLAG, False)),
    route("sources/capture", capturing.Capture,
        "Apply changes and store `bookmark`, unless the bookmark is no longer `after`.",
        _NAME, _FEED, Field("changes", many(_CHANGE, MAX_CHANGES), ()),
        Field("after", _BOOKMARK, None), Field("bookmark", _BOOKMARK, None),
        Field("caught_up_at", MOMENT, None)),
    route("sources/progress", sources.GetProgress, "Where a follower goes on.", _NAME, _FEED),
    route("sources/get", sources.GetSource, "A source, and how fresh it is.", _NAME),
    listing("sources/list", sources.ListSources, "The sources of the envelopes under a path.",
        PREFIX),
    listing("sources/flagged", sources.ListFlaggedRows, "Rows that couldn't be read in full.",
        _NAME),
)
# fmt: on
