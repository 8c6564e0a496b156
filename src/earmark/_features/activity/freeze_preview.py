"""What a freeze would stop."""

from difflib import get_close_matches

from msgspec import Struct

from earmark._core import args
from earmark._core.guards import needs
from earmark._core.operations import Query, operation
from earmark._core.rows import Columns, Lookup, Tx
from earmark._core.values.names import EVERYTHING, parent_of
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


class _SomeActors(Lookup[_Name], frozen=True):
    sql_name = "some_actors"
    returns = _Name

    prefix: str | None
    actor: str | None
    most: int


class _ActorsAtWork(_SomeActors, frozen=True):
    sql_name = "actors_at_work"

    since: Micros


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

    def names(lookup: Lookup[_Name]) -> list[str]:
        return [row.name for row in tx.stream(lookup)]

    since = tx.now - DAY
    paths = names(_EnvelopePaths(prefix))
    actors = names(_ActorsAtWork(prefix, actor, _EVENTS_READ, since))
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
        others = names(_ActorsAtWork(prefix, None, _EVENTS_READ, since))
        others += names(_SomeActors(prefix, None, _EVENTS_READ))
        meant = get_close_matches(actor, others, n=1)
    if meant is not None:
        return FreezeExtent(False, 0, [], [], meant[0] if meant else None)
    return FreezeExtent(True, len(paths), paths[:_NAMED], actors[:_NAMED], None)
