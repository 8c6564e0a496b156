"""The running sums of one file, kept in DuckDB and still keyed by the file's own spelling."""

import json
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import starmap

from msgspec import Struct

from earmark._bills.options import DecimalMark
from earmark._bills.query import TallyQuery
from earmark._bills.workspace import Workspace

_MERGE_ABOVE_ROWS = 100_000


class Tally(Struct, gc=False):
    date: str | None
    period_start: str | None
    currency: str | None
    sign: str
    """The currency as it stands beside the amounts."""
    provider: str | None
    account: str | None
    invoiced: bool
    hold: str | None
    resource: str | None
    envelope: str | None
    rule: int | None
    bad_tags: bool
    undecoded: bool
    lines: int
    first: int
    """The number of its first line, counting only the file's charges."""
    amount: Decimal


class Clues(Struct):
    """For each kind of amount, the number of the first line that has one."""

    no_number: int | None
    needs_comma: int | None
    needs_point: int | None
    unclear_point: int | None
    unclear_comma: int | None
    fraction: int | None
    large: int | None


_KEYS = {
    **dict.fromkeys(("date", "period_start", "period_end", "currency", "sign"), "VARCHAR"),
    **dict.fromkeys(("provider", "account", "hold", "resource", "envelope"), "VARCHAR"),
    **dict.fromkeys(("invoiced", "bad_tags", "undecoded"), "BOOLEAN"),
    "rule": "INTEGER",
}
_SUMS = {"lines": "BIGINT", "point_sum": "DECIMAL(38, 22)", "comma_sum": "DECIMAL(38, 22)"}
_FIRSTS = dict.fromkeys(("first", *Clues.__struct_fields__), "BIGINT")
_MERGED = ", ".join(
    [f"sum({name})::{kind} AS {name}" for name, kind in _SUMS.items()]
    + [f"min({name}) AS {name}" for name in _FIRSTS]
)


class Tallies:
    def __init__(self, workspace: Workspace, query: TallyQuery) -> None:
        self._workspace, self._query = workspace, query
        self._merged_rows = 0
        self.lines = 0
        columns = ", ".join(f"{name} {kind}" for name, kind in (_KEYS | _SUMS | _FIRSTS).items())
        workspace.run(f"CREATE OR REPLACE TABLE tallies ({columns})")

    def add(self, lines: str, values: Mapping[str, object], *, must_be_dated: bool = False) -> None:
        """Adds all the lines that a query gives, or raises `Rejected` and adds none."""
        self._workspace.run(
            self._query.statement(lines, _MERGED),
            {**self._query.values, **values, "must_be_dated": must_be_dated},
        )
        [(rows, self.lines)] = self._workspace.run(
            "SELECT count(*), coalesce(sum(lines), 0) FROM tallies"
        )
        if rows > 2 * self._merged_rows + _MERGE_ABOVE_ROWS:
            self.merge()

    def merge(self) -> None:
        [(self._merged_rows,)] = self._workspace.run(
            "CREATE OR REPLACE TABLE tallies AS "
            f"SELECT {', '.join(_KEYS)}, {_MERGED} FROM tallies GROUP BY ALL"
        )

    def clues(self) -> Clues:
        firsts = ", ".join(f"min({name})" for name in Clues.__struct_fields__)
        return Clues(*self._workspace.run(f"SELECT {firsts} FROM tallies")[0])

    def spellings(self, column: str) -> dict[str, int]:
        """Each distinct text, with the number of its first line, in that order."""
        return dict(
            self._workspace.run(
                f"SELECT {column}, min(first) FROM tallies "
                f"WHERE {column} IS NOT NULL GROUP BY 1 ORDER BY 2"
            )
        )

    def billing_periods(self) -> list[tuple[str, str]]:
        return self._workspace.run(
            "SELECT DISTINCT period_start, period_end FROM tallies "
            "WHERE period_start IS NOT NULL AND period_end IS NOT NULL"
        )

    def by_day(self, stand_ins: Mapping[str, str], mark: DecimalMark) -> Iterator[Tally]:
        self._workspace.run(
            "CREATE OR REPLACE TABLE days AS SELECT pair[1] AS text, pair[2] AS day "
            """FROM (SELECT unnest(json_transform($pairs, '[["VARCHAR"]]')) AS pair)""",
            {"pairs": json.dumps(list(stand_ins.items()))},
        )
        others = ", ".join(Tally.__struct_fields__[1:-3])
        amount = "point_sum" if mark == "." else "comma_sum"
        query = (
            f"SELECT day, {others}, sum(lines), min(first) AS earliest, sum({amount}) "
            "FROM tallies LEFT JOIN days ON text = date GROUP BY ALL ORDER BY earliest"
        )
        return starmap(Tally, self._workspace.stream(query))
