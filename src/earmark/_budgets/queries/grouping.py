"""Totals of an envelope's holds, grouped by the fields that a report or a statement asks for."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, TypeAlias

from earmark._budgets.results import ReportRow
from earmark._budgets.rows import Labels
from earmark._budgets.scans import root_or_branch
from earmark._core.rows import Columns, Lookup, Tx
from earmark._core.values.amounts import Units, to_decimal
from earmark._core.values.names import parse_word, quoted
from earmark._core.values.times import Micros
from earmark.errors import Invalid

MAX_FIELDS = 4
FIELDS = ("actor", "kind", "envelope", "child")
_PARTS = ("stated", "estimated", "refunds", "outside", "overage", "in_doubt", "held")

Group: TypeAlias = tuple[str | None, ...]


class Total(Columns, frozen=True, kw_only=True):
    """A column that nobody asked for is None, so that it splits no total."""

    actor: str | None = None
    kind: str | None = None
    envelope: str | None = None
    label_a: str | None = None
    label_b: str | None = None
    label_c: str | None = None
    label_d: str | None = None
    at: Micros = 0
    part: str
    amount: Units
    overage: Units = 0
    holds: int = 0
    unconfirmed: Units = 0
    own_unconfirmed: Units = 0


class Totals(Lookup[Total], frozen=True, kw_only=True):
    sql_name = "spend_report"
    returns = Total

    path: str
    root: str | None
    branch: str | None
    home: str | None
    since: Micros | None
    until: Micros | None = None
    by_actor: bool
    by_kind: bool
    by_envelope: bool
    by_time: bool = False
    label_a: str
    label_b: str
    label_c: str
    label_d: str


class _Labelled(Columns, frozen=True):
    labels: Labels


class _SomeLabels(Lookup[_Labelled], frozen=True):
    sql_name = "some_labels"
    returns = _Labelled

    root: str | None
    branch: str | None
    label: str | None
    most: int
    since: Micros | None = None


def labels_in_use(tx: Tx, path: str, since: Micros | None = None) -> list[str]:
    recent = tx.stream(_SomeLabels(*root_or_branch(path), None, 2000, since))
    return sorted({label for each in recent for label in each.labels})


def parse_by(value: object) -> str:
    """Several fields are joined by commas."""
    if isinstance(value, list | tuple):
        names = [parse_word(each, "by") for each in value]
        if any("," in name for name in names):
            raise Invalid("A report can't group by a label whose name has a comma.", field="by")
        value = ",".join(names)
    return parse_word(value, "by")


class Grouping:
    def __init__(self, by: str) -> None:
        names = [name.strip() for name in by.split(",")]
        self.fields = tuple(name.lower() if name.lower() in FIELDS else name for name in names)
        if len(names) > MAX_FIELDS or "" in names or len(set(self.fields)) < len(names):
            raise Invalid(
                f"Group by up to {MAX_FIELDS} different fields, such as child,model.", field="by"
            )
        self._labels = [x.removeprefix("label:") for x in self.fields if x not in FIELDS]

    def columns(self) -> dict[str, Any]:
        """The arguments of `Totals` that ask for these fields."""
        labels = zip("abcd", [*self._labels, *[""] * MAX_FIELDS], strict=False)
        return {
            "by_actor": "actor" in self.fields,
            "by_kind": "kind" in self.fields,
            "by_envelope": not {"envelope", "child"}.isdisjoint(self.fields),
            **{f"label_{letter}": name for letter, name in labels},
        }

    def label_columns(self, labels: Labels) -> dict[str, Any]:
        return {
            f"label_{x}": labels.get(name) for x, name in zip("abcd", self._labels, strict=False)
        }

    def group_of(self, total: Total, path: str) -> Group:
        """The child is the part of the envelope's path that follows `path`."""
        child = (total.envelope or "")[len(path) + 1 :].partition("/")[0] or None
        known = {
            "actor": total.actor,
            "kind": total.kind,
            "envelope": total.envelope,
            "child": child,
        }
        labels = iter((total.label_a, total.label_b, total.label_c, total.label_d))
        return tuple(known[name] if name in known else next(labels) for name in self.fields)

    def refuse_unknown(self, tx: Tx, root: str, groups: Sequence[Group]) -> None:
        """A name that no hold of the tree has as a label is a mistake, unless it says label:."""
        for index, name in enumerate(self.fields):
            is_seen = any(group[index] is not None for group in groups)
            if is_seen or name in FIELDS or name.startswith("label:"):
                continue
            if not list(tx.stream(_SomeLabels(root, None, name, 1))):
                labels = labels_in_use(tx, root)
                if groups or labels:
                    raise _unknown(name, labels)


def _unknown(name: str, labels: list[str]) -> Invalid:
    close = get_close_matches(name.lower(), [*FIELDS, *labels], n=1, cutoff=0.7)
    in_use = f" The labels in use are {', '.join(labels[:20])}." if labels else ""
    return Invalid(
        f"No spend here has a label {quoted(name)}.{f' Did you mean {close[0]}?' if close else ''} "
        f"Group by {', '.join(FIELDS)} or a label's name; a child is an envelope directly below, "
        f"such as a customer.{in_use} For a label that isn't in use "
        f"yet, write label:{name}.",
        field="by",
    )


class Sums:
    """Adds totals up by group."""

    def __init__(self) -> None:
        self.groups: defaultdict[Group, Counter[str]] = defaultdict(Counter)

    def add(self, group: Group, total: Total) -> None:
        sums = self.groups[group]
        sums[total.part] += total.amount + total.own_unconfirmed
        sums["overage"] += total.overage
        sums["count"] += total.holds
        sums["unconfirmed"] += total.unconfirmed

    def rows(self) -> list[ReportRow]:
        """Largest first."""
        rows = (_row(group, sums) for group, sums in self.groups.items())
        return sorted(rows, key=lambda row: (-row.spent, row.group or ""))

    def total(self) -> ReportRow:
        return _row((), _summed(self.groups.values()))


def _summed(each: Iterable[Counter[str]]) -> Counter[str]:
    overall: Counter[str] = Counter()
    for sums in each:
        overall.update(sums)
    return overall


def _row(group: Group, sums: Mapping[str, Units]) -> ReportRow:
    is_named = any(name is not None for name in group)
    return ReportRow(
        group=",".join(name or "" for name in group) if is_named else None,
        groups=group,
        spent=to_decimal(sums["stated"] + sums["estimated"] + sums["refunds"] + sums["outside"]),
        count=sums["count"],
        unconfirmed=to_decimal(sums["unconfirmed"]),
        **{part: to_decimal(sums[part]) for part in _PARTS},
    )
