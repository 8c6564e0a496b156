"""What a freeze would stop."""

from difflib import get_close_matches
from typing import Any

from msgspec import Struct

from earmark._core import args
from earmark._core.guards import needs
from earmark._core.operations import Query, operation
from earmark._core.rows import Columns, Lookup, Tx
from earmark._core.values.names import EVERYTHING, is_under, parent_of
from earmark._core.values.times import DAY, Micros

_NAMED = 10
_EVENTS_READ = 2000
_COMPARED = 5000


class FreezeExtent(Struct, frozen=True):
    matches: bool
    """False if nothing was ever done under that name, or by that actor. It may be mistyped."""
    envelopes: int
    some_envelopes: list[str]
    actors: list[str]
    """Some of those who were at work there in the last day, the latest first."""
    did_you_mean: str | None


class PreviewFreeze(Query[FreezeExtent], frozen=True):
    prefix: args.NameOrAll
    actor: args.ActorOrAll = EVERYTHING


class _Name(Columns, frozen=True):
    name: str


class _Seen(Columns, frozen=True):
    name: str
    at: Micros
    events: int


class _SomeActors(Lookup[_Seen], frozen=True):
    sql_name = "some_actors"
    returns = _Seen

    prefix: str | None
    actor: str | None
    most: int


class _ActorsAtWork(Lookup[_Name], frozen=True):
    sql_name = "actors_at_work"
    returns = _Name

    prefix: str | None
    actor: str | None
    since: Micros
    most: int


class _EnvelopePaths(Lookup[_Name], frozen=True):
    sql_name = "envelope_paths"
    returns = _Name

    prefix: str | None


class _TokensUnder(Lookup[_Name], frozen=True):
    sql_name = "tokens_under"
    returns = _Name

    actor: str


@operation("freeze/preview", guard=needs("manage", "prefix"), queue="slow")
def preview_freeze(query: PreviewFreeze, tx: Tx) -> FreezeExtent:
    """Show what a freeze would stop, or that nothing matches it."""
    prefix, actor = (None if x == EVERYTHING else x for x in (query.prefix, query.actor))

    def names(lookup: Lookup[Any]) -> list[str]:
        return [row.name for row in tx.stream(lookup)]

    paths, actors = names(_EnvelopePaths(prefix)), _at_work(tx, prefix, actor)
    meant = None
    if prefix and not (paths or names(_SomeActors(prefix, None, 1))):
        near = names(_EnvelopePaths(parent_of(prefix))) or names(_EnvelopePaths(None))
        seen = [x for x in near if tx.token is None or tx.token.scope.sees("spend", x)]
        meant = get_close_matches(prefix, seen[:_COMPARED], n=1)
    elif (
        actor
        and not (actors or names(_SomeActors(prefix, actor, 1)))
        and (tx.token or not names(_TokensUnder(actor)))
    ):
        others = [*_at_work(tx, prefix, None), *names(_SomeActors(prefix, None, _EVENTS_READ))]
        meant = get_close_matches(actor, others, n=1)
    if meant is not None:
        return FreezeExtent(False, 0, [], [], meant[0] if meant else None)
    return FreezeExtent(True, len(paths), paths[:_NAMED], actors[:_NAMED], None)


def _at_work(tx: Tx, prefix: str | None, actor: str | None) -> list[str]:
    """From all the target's events if it has few, and otherwise from the last day's."""
    since = tx.now - DAY
    seen = list(tx.stream(_SomeActors(prefix, None if prefix else actor, _EVENTS_READ)))
    if sum(row.events for row in seen) < _EVENTS_READ:
        return [x.name for x in seen if x.at >= since and (not actor or is_under(x.name, actor))]
    return [row.name for row in tx.stream(_ActorsAtWork(prefix, actor, since, _EVENTS_READ))]
