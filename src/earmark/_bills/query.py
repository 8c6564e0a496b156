"""Fits the tally statement to one file. Users' text enters it only as parameters."""

from collections import defaultdict

from earmark._bills.header import tag_key_pattern
from earmark._bills.layouts import Layout, Terms
from earmark._bills.mapping import Rule
from earmark._bills.options import BillOptions
from earmark._bills.workspace import sql

_NOTHING = "NULL::VARCHAR"
_AS_WRITTEN = ("date", "period_start", "period_end", "currency", "provider", "account", "invoice")


class TallyQuery:
    def __init__(self, layout: Layout, options: BillOptions) -> None:
        self.values: dict[str, object] = {}
        self._layout = layout
        self._cells: set[int] = set()
        self._tag_values: list[str] = []
        hold = self._tag(options.hold_tag) if options.hold_tag else _NOTHING
        envelope = self._tag(options.envelope_tag)
        subjects = self._subjects(options.rules)
        resource = self._cell(layout.resource if options.resources else None)
        may_be_micros = layout.micros is not False and options.micros is not False
        self._blanks = {
            **{role: self._cell(getattr(layout, role)) for role in _AS_WRITTEN},
            "coarsen": "to_utc_day" if options.zones == ("UTC",) else "to_quarter_hour",
            "terms": self._terms(),
            "is_fraction": "coalesce(with_point, with_comma) % 1 <> 0"
            if may_be_micros or options.micros
            else "false",
            "is_large": "abs(with_point) >= 10000" if may_be_micros else "false",
            "hold_tag": hold,
            "envelope_tag": envelope,
            "resource": resource,
            "rule": self._first_rule(subjects, options.rules),
            "matched_on": ", ".join([hold, envelope, resource, *subjects]),
            "bad_tags": " OR ".join(["false", *(f"t{place}.is_bad" for place in layout.tags)]),
            "tag_joins": "".join(map(self._tag_join, layout.tags)),
        }
        self._blanks["cells"] = ", ".join(f"c{place}" for place in sorted(self._cells)) or "c0"

    def statement(self, lines: str, merged: str) -> str:
        return sql("tally").format(**self._blanks, lines=lines, merged=merged)

    def _value(self, value: object) -> str:
        name = f"v{len(self.values)}"
        self.values[name] = value
        return f"${name}"

    def _cell(self, place: int | None) -> str:
        if place is None:
            return _NOTHING
        self._cells.add(place)
        return f"c{place}"

    def _tag(self, tag: str) -> str:
        found = [f"filled({self._cell(place)})" for place in self._layout.header.tag_columns(tag)]
        if self._layout.tags:
            name = f"tag{len(self._tag_values)}"
            spellings = f"{self._value(tag)}, {self._value(tag_key_pattern(tag))}"
            self._tag_values.append(f"tag_value(tags, {spellings}) AS {name}")
            found += (f"t{place}.{name}" for place in self._layout.tags)
        return f"coalesce({', '.join([*found, _NOTHING])})"

    def _tag_join(self, place: int) -> str:
        """Parses each distinct cell of tags once."""
        cell = self._cell(place)
        distinct = f"SELECT DISTINCT {cell} AS cell FROM alike"
        return f"""
            JOIN (
                SELECT cell, tags IS NULL AS is_bad, {", ".join(self._tag_values)}
                FROM (SELECT cell, tag_object(cell) AS tags FROM ({distinct}))
            ) t{place} ON t{place}.cell = {cell}"""

    def _subjects(self, rules: tuple[Rule, ...]) -> dict[str, list[int]]:
        """The numbers of the rules, by the cell or tag that they look at."""
        alike: dict[tuple[str | None, str | None], list[int]] = defaultdict(list)
        for number, rule in enumerate(rules):
            alike[rule.column, rule.tag].append(number)
        subjects: dict[str, list[int]] = defaultdict(list)
        for (column, tag), numbers in alike.items():
            place = self._layout.header.require(column, "rules") if column else None
            subject = self._tag(tag) if tag else f"filled({self._cell(place)})"
            subjects[subject] = sorted(subjects[subject] + numbers)
        return subjects

    def _first_rule(self, subjects: dict[str, list[int]], rules: tuple[Rule, ...]) -> str:
        matches = ["NULL::INTEGER"]
        for subject, numbers in subjects.items():
            pairs = [(number, value) for number in numbers for value in rules[number].values]
            values = self._value([value for _, value in pairs])
            wanted = f"list_transform({values}, lambda text: comparable(text))"
            found = f"list_position({wanted}, comparable(coalesce({subject}, '')))"
            matches.append(f"{[number for number, _ in pairs]}[{found}]")
        return f"least({', '.join(matches)})"

    def _terms(self) -> str:
        """A line's amount. Where it is a sum, there is a row for each term, and one is counted."""
        layout = self._layout
        amount = f"c{layout.amount}"
        if layout.name == "google-ads":
            amount = f"CASE WHEN trim({amount}) = '--' THEN '0' ELSE {amount} END"
        if not layout.terms_by_kind:
            return f"{amount} AS amount, false AS subtracted, 1 AS counted"
        kind = f"lower(trim(c{layout.kind}))"
        cases = [
            f"WHEN {kind} = '{name}' THEN {self._term_list(terms)}"
            for name, terms in layout.terms_by_kind.items()
        ]
        if layout.reservation is not None:
            is_prepaid = f"{kind} = 'fee' AND filled(c{layout.reservation}) IS NOT NULL"
            cases.append(f"WHEN {is_prepaid} THEN {self._term_list(())}")
        return f"unnest(CASE {' '.join(cases)} ELSE [{_term(amount)}] END, recursive := true)"

    def _term_list(self, terms: Terms) -> str:
        spelled: list[str] = []
        for sign, column in terms:
            place = self._layout.header.find(column)
            amount = "''" if place is None else f"c{place}"
            spelled.append(_term(amount, subtracted=sign < 0, counted=not spelled))
        return f"[{', '.join(spelled or [_term('0::VARCHAR')])}]"


def _term(amount: str, *, subtracted: bool = False, counted: bool = True) -> str:
    return f"{{amount: {amount}, subtracted: {subtracted}, counted: {int(counted)}}}"
