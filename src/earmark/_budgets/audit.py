"""Rebuilds envelopes, holds, delegations and counters from the journal.

This shares no arithmetic with the rules: each total is a plain sum over the holds.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby

import msgspec
from msgspec.structs import asdict

from earmark._budgets.credits.audit import CreditAudit
from earmark._budgets.results import Envelope, Plan
from earmark._budgets.rows import (
    ALL_ACTORS,
    FOR_GOOD,
    OPEN_STATES,
    Ceiling,
    CounterKey,
    CounterRow,
    DelegationRow,
    EnvelopeRow,
    HoldRow,
    PlanRow,
    copy_id,
    label_counter,
)
from earmark._budgets.scans import EnvelopesUnder
from earmark._budgets.statements.audit import StatementAudit
from earmark._budgets.usage.audit import UsageAudit
from earmark._core.access.tokens import DelegatedPathRow
from earmark._core.audit import Facts, StoredEntry, differences, moment
from earmark._core.rows import Lookup, Tx, rows_of
from earmark._core.values.amounts import units_of
from earmark._core.values.names import parent_of, prefixes, root_of
from earmark._core.values.times import Micros, show_time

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
        self._credits, self._statements = CreditAudit(tx), StatementAudit(tx)
        self._plans: dict[str, Plan] = {}
        self._envelopes: dict[str, Envelope] = {}
        self._stored_envelopes: dict[str, EnvelopeRow] = {}
        self._delegations: dict[str, Facts] = {}
        self._latest_at_path: dict[str, Facts] = {}
        self._inside: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._counters: defaultdict[CounterKey, Counter[str]] = defaultdict(Counter)

    def replay(self, event: StoredEntry) -> None:
        data = event.data
        self._credits.replay(event)
        self._statements.replay(event)
        if event.kind == "envelope.set":
            self._envelopes[event.subject] = msgspec.convert(data, Envelope)
        elif event.kind == "plan.set":
            self._plans[event.subject] = msgspec.convert(data, Plan)
        elif event.kind == "plan.deleted":
            del self._plans[event.subject]
        elif event.kind == "usage.set":
            self._usage.replay(event)
        elif event.kind == "limit.dropped":
            period = None if data["period"] == FOR_GOOD else data["period"]
            dropped = Ceiling(period, data["per_actor"], data.get("per"), None)
            for key in [k for k in self._counters if k[0] == event.subject]:
                if dropped.counts_in(CounterRow(*key)):
                    del self._counters[key]
        elif event.kind.startswith("refund.") and event.ref:
            self._inside[event.ref]["spent"] += units_of(data["amount"])
        elif event.kind.startswith(("refund.", "envelope.top")):
            key = (event.subject, data["period"], moment(data["period_start"]) or 0, data["actor"])
            for name in data.get("label", ()):
                key = label_counter(*key[:3], name, data["label"])
            field = "spent" if event.kind.startswith("refund.") else "top_up"
            sign = -1 if event.kind == "envelope.top_up_ended" else 1
            self._counters[key][field] += sign * units_of(data["amount"])
        elif event.kind.startswith("delegation.") and event.ref:
            self._replay_delegation(event, event.ref)

    def problems(self) -> Iterator[str]:
        self._stored_envelopes = {row.path: row for row in self._tx.scan(EnvelopesUnder(None))}
        for path in sorted(self._stored_envelopes.keys() | self._envelopes.keys()):
            row, told = self._stored_envelopes.get(path), self._envelopes.get(path)
            facts = asdict(told) if told else None
            yield from differences(f"Envelope {path}", row.info() if row else None, facts)
        plans = {row.name: row.info() for row in self._tx.stream(rows_of(PlanRow)())}
        for name in sorted(plans.keys() | self._plans.keys()):
            terms = asdict(self._plans[name]) if name in self._plans else None
            yield from differences(f"Plan {name}", plans.get(name), terms)
        self._usage.envelopes = self._stored_envelopes
        yield from self._hold_problems()
        yield from self._usage.problems()
        yield from self._delegation_problems()
        yield from self._counter_problems()
        yield from self._credits.problems()
        yield from self._statements.problems()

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
        if event.kind in ("delegation.recounted", "delegation.carried_over"):
            facts["counts_at"] = event.at

    def _placement(self, event: StoredEntry, delegation: str | None, home: str | None) -> Facts:
        # An earlier attempt's delegation may be pruned. Only the last attempt is added up.
        outer = self._delegations.get(delegation) if delegation else None
        actor = payer = event.actor
        if event.kind == "spend.folded":  # It names these two once its delegation is pruned.
            actor = event.data["by"]
            home, payer = event.data.get("home", home), event.data.get("payer", actor)
        return {
            "root": root_of(event.subject),
            "home": outer["home"] if outer else home,
            "actor": actor,
            "payer": outer["payer"] if outer else payer,
            "key": event.data.get("key"),
            "granted_at": moment(event.data.get("at")) or event.at,
        }

    def _hold_problems(self) -> Iterator[str]:
        def id_of(item: StoredEntry | HoldRow) -> str:
            return (item.copy_of or item.id) if isinstance(item, HoldRow) else item.ref or ""

        events: Iterator[StoredEntry | HoldRow] = self._tx.stream(_HoldEvents())
        rows: Iterator[StoredEntry | HoldRow] = self._tx.stream(_Holds())
        for id, items in groupby(heapq.merge(events, rows, key=id_of), key=id_of):
            stored, facts = {}, None
            for item in items:
                if isinstance(item, HoldRow):
                    stored[item.id] = item
                else:
                    self.hold_events += 1
                    facts = self._replay_hold(facts, item)
            told = {id: facts, **_copies(id, facts)} if facts else {}
            for each in sorted(stored.keys() | told.keys()):
                yield from differences(f"Hold {each}", stored.get(each), told.get(each))
            for counted in told.values():
                self._add_hold(counted)

    def _add_hold(self, facts: Facts) -> None:
        held = facts["amount"] if facts["state"] in OPEN_STATES else 0
        sums = {"spent": facts["actual"] or 0, "held": held, "overage": facts["overage"]}
        inside = facts["delegation"]
        above = (*self._delegations[inside]["above"], inside) if inside else ()
        self._add(facts, above, facts["granted_at"], sums)
        self._add_unconfirmed(facts)
        if facts["card"] is None:
            where = facts["home"], facts["granted_at"], facts["billed"] is not None
            self._usage.note_booked(*where, sums["spent"])

    def _replay_hold(self, facts: Facts | None, event: StoredEntry) -> Facts | None:
        if event.kind == "spend.folded":
            self._statements.note_pruning(event.seq)
        spent_before = (facts and facts["actual"]) or 0
        facts = self._hold_after(facts, event)
        if facts and (change := (facts["actual"] or 0) - spent_before):
            for home in (facts["home"], *facts["also"]):
                self._statements.note_spend(home, facts["granted_at"], event.seq, change)
        return facts

    def _hold_after(self, facts: Facts | None, event: StoredEntry) -> Facts | None:
        data, kind = event.data, event.kind
        unconfirmed = units_of(data.get("unconfirmed", "0"))
        if kind in ("hold.reserved", "spend.booked", "spend.folded"):
            amount, booked = units_of(data["amount"]), kind != "hold.reserved"
            facts = {
                **self._placement(event, data.get("delegation"), event.subject),
                **{
                    field: data.get(field)
                    for field in ("kind", "note", "delegation", "card", "auth")
                },
                "labels": data.get("labels", {}),
                "also": tuple(data.get("also", ())),
                "envelope": event.subject,
                "state": "committed" if booked else "held",
                "amount": amount,
                "requested": units_of(data.get("requested", data["amount"])),
                "actual": amount - unconfirmed if booked else None,
                "unconfirmed": unconfirmed,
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
            facts.update(actual=units_of(data["actual"]) - unconfirmed, unconfirmed=unconfirmed)
            facts.update(state="committed", estimated=data["estimated"])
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
            facts.update({f: inside[f] for f in ("spent", "held", "overage", "unconfirmed")})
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
                    if not ceiling.per or "labels" in facts:  # A delegation has none.
                        key = envelope.counter_key(ceiling, at, facts["payer"], facts.get("labels"))
                        self._counters[key].update(sums)

    def _add_unconfirmed(self, hold: Facts) -> None:
        amount, envelope = hold["unconfirmed"], self._stored_envelopes.get(hold["home"])
        if amount and hold["delegation"]:
            self._inside[hold["delegation"]]["unconfirmed"] += amount
        elif amount and envelope:
            for ceiling in envelope.ceilings:
                key = envelope.counter_key(
                    ceiling, hold["granted_at"], hold["payer"], hold["labels"]
                )
                self._counters[key]["unconfirmed"] += amount

    def _counter_problems(self) -> Iterator[str]:
        for counter, outside in self._usage.outside().items():
            self._counters[counter]["outside"] += outside
        for row in self._tx.stream(_Counters()):
            key = (row.envelope, row.period, row.starts_at, row.actor)
            yield from _counter_differences(row, self._counters.pop(key, Counter()))
        for key, sums in self._counters.items():
            yield from _counter_differences(CounterRow(*key), sums)


def _copies(id: str, hold: Facts) -> dict[str, Facts]:
    unset = dict.fromkeys(("delegation", "card", "auth", "billed")) | {"also": (), "unconfirmed": 0}
    return {
        copy_id(id, index): hold | unset | {"envelope": path, "home": path, "root": root_of(path)}
        for index, path in enumerate(hold["also"])
    }


def _counter_differences(row: CounterRow, sums: Counter[str]) -> Iterator[str]:
    name = f"Counter of {row.envelope}"
    if row.actor != ALL_ACTORS:
        name += f" for {row.actor}"
    if row.period != FOR_GOOD:
        name += f" in the {row.period} from {show_time(row.starts_at)}"
    fields = ("spent", "held", "overage", "top_up", "outside", "unconfirmed")
    return differences(name, row, {field: sums[field] for field in fields})
