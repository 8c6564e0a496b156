"""Rebuilds envelopes, holds, delegations and counters from the journal.

This shares no arithmetic with the rules: each total is a plain sum over the holds.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import TypeAlias

import msgspec
from msgspec.structs import asdict

from earmark._queries.audit_tools import Facts, differences, moment
from earmark._queries.audit_usage import UsageAudit
from earmark._queries.journal import StoredEntry
from earmark._results import Envelope
from earmark._rules.base import Lookup, Tx
from earmark._rules.budgets.rows import (
    ALL_ACTORS,
    FOR_GOOD,
    OPEN_STATES,
    CounterRow,
    DelegatedPathRow,
    DelegationRow,
    EnvelopeRow,
    HoldRow,
)
from earmark._rules.budgets.scans import EnvelopesUnder
from earmark._values.amounts import units_of
from earmark._values.names import parent_of, prefixes, root_of
from earmark._values.times import Micros, show_time

_CounterKey: TypeAlias = tuple[str, str, Micros | None, str]
_STATE_AFTER = {"hold.replayed": "held", "hold.doubted": "in_doubt", "hold.released": "released"}


class _HoldEvents(Lookup[StoredEntry], frozen=True):
    sql_name = "events_of_holds"
    returns = StoredEntry


class _Holds(Lookup[HoldRow], frozen=True):
    sql_name = "all_holds"
    returns = HoldRow


class _Delegations(Lookup[DelegationRow], frozen=True):
    sql_name = "all_delegations"
    returns = DelegationRow


class _DelegatedPaths(Lookup[DelegatedPathRow], frozen=True):
    sql_name = "all_delegated_paths"
    returns = DelegatedPathRow


class _Counters(Lookup[CounterRow], frozen=True):
    sql_name = "all_counters"
    returns = CounterRow


class BudgetAudit:
    def __init__(self, tx: Tx) -> None:
        self._tx = tx
        self.hold_events = 0
        self._usage = UsageAudit(tx)
        self._envelopes: dict[str, Envelope] = {}
        self._stored_envelopes: dict[str, EnvelopeRow] = {}
        self._delegations: dict[str, Facts] = {}
        self._latest_at_path: dict[str, Facts] = {}
        self._inside: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._counters: defaultdict[_CounterKey, Counter[str]] = defaultdict(Counter)

    def replay(self, event: StoredEntry) -> None:
        data = event.data
        if event.kind == "envelope.set":
            self._envelopes[event.subject] = msgspec.convert(data, Envelope)
        elif event.kind == "usage.set":
            self._usage.replay(event)
        elif event.kind == "limit.dropped":
            shape = (event.subject, data["period"], data["per_actor"])
            for key in [k for k in self._counters if (*k[:2], k[3] != ALL_ACTORS) == shape]:
                del self._counters[key]
        elif event.kind.startswith("refund.") and event.ref:
            self._inside[event.ref]["spent"] += units_of(data["amount"])
        elif event.kind.startswith("refund.") or event.kind == "envelope.topped_up":
            key = (event.subject, data["period"], moment(data["period_start"]), data["actor"])
            field = "top_up" if event.kind == "envelope.topped_up" else "spent"
            self._counters[key][field] += units_of(data["amount"])
        elif event.kind.startswith("delegation.") and event.ref:
            self._replay_delegation(event, event.ref)

    def problems(self) -> Iterator[str]:
        self._stored_envelopes = {row.path: row for row in self._tx.scan(EnvelopesUnder(None))}
        for path in sorted(self._stored_envelopes.keys() | self._envelopes.keys()):
            row, told = self._stored_envelopes.get(path), self._envelopes.get(path)
            facts = asdict(told) if told else None
            yield from differences(f"Envelope {path}", row.info() if row else None, facts)
        self._usage.envelopes = self._stored_envelopes
        yield from self._hold_problems()
        yield from self._usage.problems()
        yield from self._delegation_problems()
        yield from self._counter_problems()

    def _replay_delegation(self, event: StoredEntry, id: str) -> None:
        if event.kind == "delegation.opened":
            outer = event.data["inside"]
            self._delegations[id] = {
                **self._placement(event, outer, parent_of(event.subject)),
                "path": event.subject,
                "above": (*self._delegations[outer]["above"], outer) if outer else (),
                "state": "open",
                "counts_at": event.at,
            }
            self._latest_at_path[event.subject] = {"delegation": id}
        facts = self._delegations[id]
        if event.kind in ("delegation.closed", "delegation.expired"):
            facts["state"] = event.kind.removeprefix("delegation.")
            return
        facts["amount"] = units_of(event.data["amount"])
        facts["expires_at"] = moment(event.data["expires_at"])
        if event.kind == "delegation.recounted":
            facts["counts_at"] = event.at

    def _placement(self, event: StoredEntry, delegation: str | None, home: str | None) -> Facts:
        outer = self._delegations[delegation] if delegation else None
        actor = event.data["by"] if event.kind == "spend.folded" else event.actor
        return {
            "root": root_of(event.subject),
            "home": outer["home"] if outer else home,
            "actor": actor,
            "payer": outer["payer"] if outer else actor,
            "key": event.data.get("key"),
            "granted_at": moment(event.data.get("at")) or event.at,
        }

    def _hold_problems(self) -> Iterator[str]:
        def id_of(item: StoredEntry | HoldRow) -> str:
            return item.id if isinstance(item, HoldRow) else item.ref or ""

        events: Iterator[StoredEntry | HoldRow] = self._tx.stream(_HoldEvents())
        rows: Iterator[StoredEntry | HoldRow] = self._tx.stream(_Holds())
        for id, items in groupby(heapq.merge(events, rows, key=id_of), key=id_of):
            row, facts = None, None
            for item in items:
                if isinstance(item, HoldRow):
                    row = item
                else:
                    self.hold_events += 1
                    facts = self._hold_after(facts, item)
            yield from differences(f"Hold {id}", row, facts)
            if facts is not None:
                held = facts["amount"] if facts["state"] in OPEN_STATES else 0
                sums = {"spent": facts["actual"] or 0, "held": held, "overage": facts["overage"]}
                inside = facts["delegation"]
                above = (*self._delegations[inside]["above"], inside) if inside else ()
                self._add(facts, above, facts["granted_at"], sums)
                if facts["card"] is None:
                    where = facts["home"], facts["granted_at"], facts["billed"] is not None
                    self._usage.note_booked(*where, sums["spent"])

    def _hold_after(self, facts: Facts | None, event: StoredEntry) -> Facts | None:
        data, kind = event.data, event.kind
        if kind in ("hold.reserved", "spend.booked", "spend.folded"):
            amount, booked = units_of(data["amount"]), kind != "hold.reserved"
            facts = {
                **self._placement(event, data.get("delegation"), event.subject),
                **{
                    field: data.get(field)
                    for field in ("kind", "note", "delegation", "card", "auth")
                },
                "labels": data.get("labels", {}),
                "envelope": event.subject,
                "state": "committed" if booked else "held",
                "amount": amount,
                "requested": units_of(data.get("requested", data["amount"])),
                "actual": amount if booked else None,
                "attempt": 0,
                "estimated": data.get("estimated", False),
                "covered": 0,
                "overage": units_of(data.get("overage", "0")),
                "folded": data.get("holds", 0),
                "billed": None,
            }
        if facts is None:
            return None
        if kind in ("hold.committed", "hold.adjusted"):
            if facts["state"] in OPEN_STATES:
                facts["covered"] = facts["amount"]
            facts.update(actual=units_of(data["actual"]), estimated=data["estimated"])
            facts["state"] = "committed"
            facts["overage"] = max(0, facts["actual"] - facts["covered"]) if facts["attempt"] else 0
        elif kind == "hold.billed":
            facts["billed"] = data["billed"] and units_of(data["billed"])
        elif kind == "hold.extended":
            facts["amount"] = units_of(data["amount"])
        elif kind == "hold.attached":
            facts.update(card=data["card"], auth=data["auth"], guarded=True)
        facts["state"] = _STATE_AFTER.get(kind) or data.get("state", facts["state"])
        facts["attempt"] = data.get("attempt", facts["attempt"])
        if "expires_at" in data:
            facts["expires_at"] = moment(data["expires_at"])
        return facts

    def _delegation_problems(self) -> Iterator[str]:
        stored = {row.id: row for row in self._tx.stream(_Delegations())}
        # Innermost first, since what one leaves unused counts as held in those around it.
        for id, facts in sorted(self._delegations.items(), key=lambda item: -len(item[1]["above"])):
            inside = self._inside[id]
            facts.update({field: inside[field] for field in ("spent", "held", "overage")})
            if facts["state"] == "open":
                unused = max(0, facts["amount"] - inside["spent"] - inside["held"])
                unposted = stored[id].unposted if id in stored else 0
                sums = {"spent": -unposted, "held": unused + unposted}
                self._add(facts, facts["above"], facts["counts_at"], sums)
        for id in sorted(stored.keys() | self._delegations.keys()):
            yield from differences(f"Delegation {id}", stored.get(id), self._delegations.get(id))
        latest = {row.path: row for row in self._tx.stream(_DelegatedPaths())}
        for path in sorted(latest.keys() | self._latest_at_path.keys()):
            told = self._latest_at_path.get(path)
            yield from differences(f"Delegated path {path}", latest.get(path), told)

    def _add(self, facts: Facts, above: tuple[str, ...], at: Micros, sums: dict[str, int]) -> None:
        for id in above:
            self._inside[id].update(sums)
        for path in prefixes(facts["home"]):
            if envelope := self._stored_envelopes.get(path):
                for ceiling in envelope.ceilings:
                    self._counters[envelope.counter_key(ceiling, at, facts["payer"])].update(sums)

    def _counter_problems(self) -> Iterator[str]:
        for counter, outside in self._usage.outside().items():
            self._counters[counter]["outside"] += outside
        for row in self._tx.stream(_Counters()):
            key = (row.envelope, row.period, row.starts_at, row.actor)
            yield from _counter_differences(row, self._counters.pop(key, Counter()))
        for (path, period, start, actor), sums in self._counters.items():
            yield from _counter_differences(CounterRow(path, period, start or 0, actor), sums)


def _counter_differences(row: CounterRow, sums: Counter[str]) -> Iterator[str]:
    name = f"Counter of {row.envelope}"
    if row.actor != ALL_ACTORS:
        name += f" for {row.actor}"
    if row.period != FOR_GOOD:
        name += f" in the {row.period} from {show_time(row.starts_at)}"
    fields = ("spent", "held", "overage", "top_up", "outside")
    return differences(name, row, {field: sums[field] for field in fields})
