"""Look-ups and lists of effects."""

from earmark._core import args
from earmark._core.guards import reads
from earmark._core.operations import MAX_PAGE_OF_VALUES, Listing, Query, operation
from earmark._core.paging import CountUpTo, by_filter, by_rare_filter, in_time, time_and_id
from earmark._core.results import Effect, EffectState
from earmark._core.rows import Columns, Lookup, Tx
from earmark._core.values.times import Micros
from earmark._effects.rows import EffectRow, find_effect


class GetEffect(Query[Effect], frozen=True):
    key: args.Key


class ListEffects(Listing[list[Effect]], frozen=True):
    descends = True

    prefix: args.Key | None
    state: EffectState | None
    actor: args.Word | None
    limit: int | None

    @staticmethod
    def position(item: Effect) -> str:
        return in_time(item.started_at, item.key)


class ListLapsedEffects(Query[list[str]], frozen=True):
    pass


class _Effects(Lookup[EffectRow], frozen=True):
    sql_name = "effect_list"
    returns = EffectRow

    prefix: str | None
    actor: str | None
    only_open: bool | None
    state: str | None
    most: int | None
    before: Micros | None
    key: str | None
    by_prefix: str | None = None
    by_actor: str | None = None
    by_state: str | None = None


class _EffectsInIndex(CountUpTo, frozen=True):
    sql_name = "effects_in_index"

    prefix: str | None = None
    state: str | None = None


class _Name(Columns, frozen=True):
    name: str


class _LapsedEffects(Lookup[_Name], frozen=True):
    sql_name = "lapsed_effects"
    returns = _Name


@operation("effects/get", guard=reads("act", "key"))
def get_effect(query: GetEffect, tx: Tx) -> Effect:
    """Look up an effect."""
    return find_effect(tx, query.key).info(tx.now)


@operation("effects/list", lists="act", page_size=MAX_PAGE_OF_VALUES)
def list_effects(query: ListEffects, tx: Tx) -> list[Effect]:
    """List effects, newest first."""
    only_open = query.state in ("running", "in_doubt") or None
    filters = query.prefix, query.actor, only_open, query.state
    lookup = _Effects(*filters, query.limit, *time_and_id(query.after))
    # The open ones have an index of their own.
    return [row.info(tx.now) for row in tx.stream(lookup if only_open else _by_index(tx, lookup))]


def _by_index(tx: Tx, lookup: _Effects) -> _Effects:
    state = ["state"] if lookup.state == "not_done" else []
    rare = by_rare_filter(tx, lookup, _EffectsInIndex, "prefix", *state)
    return rare or by_filter(lookup, "actor", *state) or lookup


@operation("sweep/effects")
def list_lapsed_effects(query: ListLapsedEffects, tx: Tx) -> list[str]:
    """List the effects whose runner has stopped renewing its lease."""
    return [row.name for row in tx.stream(_LapsedEffects())]
