"""Look-ups and lists of effects, claims, records, rate limits and facts."""

import re
from itertools import islice

from earmark._queries.paging import foreign_cursor, in_time, time_and_id
from earmark._results.shared import ClaimStatus, Effect, EffectState, Fact, Rate, Record
from earmark._rules.base import Columns, Listing, Lookup, Query, Tx
from earmark._rules.freezes import refuse_if_frozen
from earmark._rules.shared.claims import ClaimRow
from earmark._rules.shared.effect_rows import EffectRow, find_effect
from earmark._rules.shared.facts import FactRow, check_fact, fact_info
from earmark._rules.shared.rates import RateRow, Turn, find_rate, rate_limited
from earmark._rules.shared.records import RecordRow, VersionRow, no_record
from earmark._values.times import Micros


class GetEffect(Query[Effect], frozen=True):
    key: str


class ListEffects(Listing[list[Effect]], frozen=True):
    descends = True

    prefix: str | None
    state: EffectState | None
    actor: str | None
    limit: int | None

    @staticmethod
    def position(item: Effect) -> str:
        return in_time(item.started_at, item.key)


class ListLapsedEffects(Query[list[str]], frozen=True):
    pass


class GetClaim(Query[ClaimStatus], frozen=True):
    name: str


class ListClaims(Listing[list[ClaimStatus]], frozen=True):
    prefix: str | None
    done: bool
    limit: int | None


class GetRecord(Query[Record], frozen=True):
    name: str


class ListRecords(Listing[list[Record]], frozen=True):
    prefix: str | None
    limit: int | None


class GetHistory(Listing[list[Record]], frozen=True):
    descends = True

    name: str
    limit: int | None

    @staticmethod
    def position(item: Record) -> str:
        return f"{item.version:018d}"


class GetRate(Query[Rate], frozen=True):
    name: str


class ListRates(Listing[list[Rate]], frozen=True):
    prefix: str | None
    limit: int | None = None


class ConfirmTurn(Query[Turn], frozen=True):
    """A waiter asks when its turn has come, as a back-off or a freeze may have come first."""

    name: str
    paused_in_all: int
    wait: int


class GetFact(Query[Fact], frozen=True):
    name: str
    max_age: int | None


class ListFacts(Listing[list[Fact]], frozen=True):
    prefix: str | None
    limit: int | None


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


class _Name(Columns, frozen=True):
    name: str


class _LapsedEffects(Lookup[_Name], frozen=True):
    sql_name = "lapsed_effects"
    returns = _Name


class _Claims(Lookup[ClaimRow], frozen=True):
    sql_name = "claim_list"
    returns = ClaimRow

    prefix: str | None
    only_held: bool | None
    only_done: bool | None
    after: str | None


class _Records(Lookup[RecordRow], frozen=True):
    sql_name = "record_list"
    returns = RecordRow

    prefix: str | None
    most: int | None
    after: str | None


class _History(Lookup[VersionRow], frozen=True):
    sql_name = "record_history"
    returns = VersionRow

    name: str
    most: int | None
    below: int | None


class Rates(Lookup[RateRow], frozen=True):
    sql_name = "rate_list"
    returns = RateRow

    prefix: str | None = None
    after: str | None = None


class Facts(Lookup[FactRow], frozen=True):
    sql_name = "fact_list"
    returns = FactRow

    prefix: str | None = None
    most: int | None = None
    after: str | None = None


def get_effect(query: GetEffect, tx: Tx) -> Effect:
    return find_effect(tx, query.key).info(tx.now)


def list_effects(query: ListEffects, tx: Tx) -> list[Effect]:
    only_open = query.state in ("running", "in_doubt") or None
    filters = query.prefix, query.actor, only_open, query.state
    rows = tx.stream(_Effects(*filters, query.limit, *time_and_id(query.after)))
    return [row.info(tx.now) for row in rows]


def list_lapsed_effects(query: ListLapsedEffects, tx: Tx) -> list[str]:
    return [row.name for row in tx.stream(_LapsedEffects())]


def get_claim(query: GetClaim, tx: Tx) -> ClaimStatus:
    return (tx.get(ClaimRow, query.name) or ClaimRow(query.name)).info(tx.now)


def list_claims(query: ListClaims, tx: Tx) -> list[ClaimStatus]:
    rows = tx.stream(_Claims(query.prefix, not query.done or None, query.done or None, query.after))
    found = (row.info(tx.now) for row in rows if query.done or row.live(tx.now))
    return list(islice(found, query.limit))


def get_record(query: GetRecord, tx: Tx) -> Record:
    row = tx.get(RecordRow, query.name)
    if row is None or row.deleted:
        raise no_record(query.name)
    return row.info()


def list_records(query: ListRecords, tx: Tx) -> list[Record]:
    return [row.info() for row in tx.stream(_Records(query.prefix, query.limit, query.after))]


def get_history(query: GetHistory, tx: Tx) -> list[Record]:
    if query.after is not None and not re.fullmatch("[0-9]{18}", query.after):
        raise foreign_cursor()
    if tx.get(RecordRow, query.name) is None:
        raise no_record(query.name)
    below = None if query.after is None else int(query.after)
    return [row.info() for row in tx.stream(_History(query.name, query.limit, below))]


def get_rate(query: GetRate, tx: Tx) -> Rate:
    return find_rate(tx, query.name).info(tx.now)


def list_rates(query: ListRates, tx: Tx) -> list[Rate]:
    return [row.info(tx.now) for row in tx.stream(Rates(query.prefix, query.after))][: query.limit]


def confirm_turn(query: ConfirmTurn, tx: Tx) -> Turn:
    row = find_rate(tx, query.name)
    refuse_if_frozen(tx, row.name)
    delay = row.paused_in_all - query.paused_in_all
    if delay > query.wait:
        raise rate_limited(row, tx.now, delay)
    return Turn(delay, row.paused_in_all, row.last_actor)


def get_fact(query: GetFact, tx: Tx) -> Fact:
    return fact_info(tx, check_fact(tx, query.name, max_age=query.max_age))


def list_facts(query: ListFacts, tx: Tx) -> list[Fact]:
    return [fact_info(tx, row) for row in tx.stream(Facts(query.prefix, query.limit, query.after))]
