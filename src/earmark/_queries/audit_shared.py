"""Replays the events of each effect, claim, record, rate limit and fact, and checks its row."""

import json
from collections.abc import Callable, Iterator
from heapq import merge
from itertools import groupby, takewhile
from operator import itemgetter
from typing import Any, NamedTuple

from earmark._queries import shared
from earmark._queries.audit_tools import Facts, differences, moment
from earmark._queries.journal import StoredEntry
from earmark._rules.base import Columns, Lookup, Tx
from earmark._rules.history import Summary
from earmark._rules.shared.claims import ClaimRow
from earmark._rules.shared.effect_rows import EffectRow
from earmark._rules.shared.facts import FactRow
from earmark._values.amounts import units_of
from earmark._values.times import Micros


class _Events(Lookup[StoredEntry], frozen=True):
    sql_name = "events_of_family"
    returns = StoredEntry

    family: str
    alert: str


class _AllEffects(Lookup[EffectRow], frozen=True):
    sql_name = "all_effects"
    returns = EffectRow


class _AllClaims(Lookup[ClaimRow], frozen=True):
    sql_name = "all_claims"
    returns = ClaimRow


class _RecordSummary(Columns, frozen=True):
    name: str
    version: int
    actor: str
    updated_at: Micros
    deleted: bool
    versions: int
    kept_values: int
    matches_history: bool


class _AllRecords(Lookup[_RecordSummary], frozen=True):
    sql_name = "all_record_summaries"
    returns = _RecordSummary


class _Held(NamedTuple):
    fence: int
    holders: list[int]
    done_by: str | None


class _Seen(NamedTuple):
    version: int
    actor: str
    source: str
    expires_at: Micros


def _replay_effect(facts: Facts, event: StoredEntry) -> str | None:
    before, data = facts.get("state", "not_done"), event.data
    match event.kind:
        case "effect.started":
            attempt = facts.get("attempt", 0) + 1
            facts.update(state="running", attempt=attempt, actor=event.actor, hold=data["hold"])
            if before == "not_done":
                facts["result_state"] = "none"
            if before in ("running", "done"):
                return f"it was started while it was {before}"
        case "effect.done":
            facts.update(state="done", result_state=data["result"], hold=data["hold"])
            if before == "done":
                return "it was done twice"
        case "effect.not_done" | "alert.in_doubt":
            facts["state"] = event.kind.partition(".")[2]
            if before == "done":
                return "its key was freed after it was done"
        case "effect.erased":
            facts["result_state"] = "erased"
    return None


def _replay_claim(facts: Facts, event: StoredEntry) -> str | None:
    last, holders = facts.setdefault("fence", 0), facts.setdefault("holders", [])
    was_done = facts.setdefault("done_by", None) is not None
    match event.kind:
        case "claim.taken":
            facts["fence"] = event.data["fence"]
            holders.append(facts["fence"])
            if facts["fence"] <= last:
                return "its fence did not rise"
            if was_done or len(holders) > event.data["slots"]:
                return "it was handed out while it was not free"
        case "claim.released" | "claim.lapsed" | "claim.done":
            holders.remove(event.data["fence"])
            if event.kind == "claim.done":
                facts["done_by"] = event.actor
        case "claim.reopened":
            facts["done_by"] = None
    return None


def _replay_record(facts: Facts, event: StoredEntry) -> str | None:
    last = facts.get("version", 0)
    version = event.data.get("version", last)
    facts["kept_values"] = facts.get("kept_values", 0) + (event.kind == "record.written")
    facts["kept_values"] -= event.data.get("count", 0)
    facts["versions"] = facts.get("versions", 0) - event.data.get("versions", 0)
    if event.kind in ("record.erased", "record.pruned") and version == last:
        return None
    facts["versions"] += 1
    facts.update(version=version, actor=event.actor, updated_at=event.at)
    facts.update(deleted=event.kind != "record.written", matches_history=True)
    return None if version == last + 1 else f"version {version} follows version {last}"


def _replay_rate(facts: Facts, event: StoredEntry) -> str | None:
    data = event.data
    if facts and (idle := event.at - facts["as_of"]) > 0:
        level = facts["level"] + idle * facts["count"] // facts["per"]
        facts.update(level=min(level, facts["burst"]), as_of=event.at)
    match event.kind:
        case "rate.set":
            burst = units_of(data["burst"])
            facts.update(count=units_of(data["count"]), per=data["per"], burst=burst)
            facts["level"] = min(facts.get("level", burst), burst)
            facts.setdefault("as_of", event.at)
        case "rate.taken":
            facts["level"] -= units_of(data["cost"])
        case "rate.paused":
            facts["as_of"] = moment(data["until"])
    return None


def _replay_fact(facts: Facts, event: StoredEntry) -> str | None:
    if event.kind == "fact.observed":
        facts.update(version=event.data["version"], actor=event.actor, source=event.data["source"])
        facts["expires_at"] = moment(event.data["expires_at"])
    return None


def _held(row: ClaimRow) -> _Held:
    return _Held(row.fence, [slot.fence for slot in row.holders], row.done_by)


def _seen(row: FactRow) -> _Seen:
    latest = row.sightings[0]
    return _Seen(row.version, latest.actor, latest.source, latest.expires_at)


class _Family(NamedTuple):
    name: str
    replay: Callable[[Facts, StoredEntry], str | None]
    """Returns the rule that the event breaks, if any."""
    rows: Lookup[Any]
    view: Callable[[Any], object] = lambda row: row
    key: str = "name"
    alert: str = ""

    def take(self, facts: Facts, event: StoredEntry) -> str | None:
        if event.kind != f"{self.name}.summed_up":
            return self.replay(facts, event)
        facts.update(json.loads(event.data["state"]))
        return None


_FAMILIES = (
    _Family("effect", _replay_effect, _AllEffects(), key="key", alert="alert.in_doubt"),
    _Family("claim", _replay_claim, _AllClaims(), _held),
    _Family("record", _replay_record, _AllRecords()),
    _Family("rate", _replay_rate, shared.Rates()),
    _Family("fact", _replay_fact, shared.Facts(), _seen),
)


def shared_problems(tx: Tx) -> Iterator[str]:
    for family in _FAMILIES:
        # Both come in the order of names, so only one name at a time is in memory.
        events = ((e.subject, e) for e in tx.stream(_Events(family.name, family.alert)))
        rows = ((getattr(row, family.key), row) for row in tx.stream(family.rows))
        for name, found in groupby(merge(events, rows, key=itemgetter(0)), itemgetter(0)):
            title = f"{family.name.capitalize()} {name}"
            facts: Facts = {}
            row = None
            for _, each in found:
                if not isinstance(each, StoredEntry):
                    row = family.view(each)
                elif broken := family.take(facts, each):
                    yield f"{title}: {broken} (event {each.seq})."
            if facts or row is not None:
                yield from differences(title, row, facts or None)


def summaries(tx: Tx, before: Micros, most: int) -> Iterator[Summary]:
    """For pruning: what each name's old events come to, at most `most` events at a time."""
    for family in _FAMILIES[1:]:  # An effect's few events go with its key.
        kind = f"{family.name}.summed_up"
        for _, events in groupby(tx.stream(_Events(family.name, "")), lambda e: e.subject):
            facts: Facts = {}
            run: list[int] = []
            for event in takewhile(lambda e: e.at < before, events):
                if family.take(facts, event):
                    run = []  # A summary would hide what the audit has found.
                    break
                run.append(event.seq)
                if len(run) == most:
                    yield Summary(tuple(run), kind, json.dumps(facts))
                    run = run[-1:]
            if len(run) > 1:
                yield Summary(tuple(run), kind, json.dumps(facts))
