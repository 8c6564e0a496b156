"""Keeps a source's quarter-hour totals equal to the sum of its rows."""

from collections import Counter

from earmark._rules.base import Tx
from earmark._rules.budgets.usage import set_usage
from earmark._rules.budgets.usage_rows import UsageMode, UsageRow
from earmark._rules.sources.rows import CapturedRow, SourceRow
from earmark._values.periods import QUARTER_HOUR
from earmark._values.times import Micros


def quarter_of(at: Micros) -> Micros:
    return at - at % QUARTER_HOUR


class Totals:
    def __init__(self, tx: Tx, source: SourceRow) -> None:
        self._tx, self._source = tx, source
        self._changes: Counter[tuple[str, Micros]] = Counter()

    def swap(self, before: CapturedRow | None, after: CapturedRow | None) -> None:
        for row, sign in (before, -1), (after, 1):
            if row and row.at is not None:
                self._changes[row.envelope, quarter_of(row.at)] += sign * row.amount
        if after:
            self._tx.put(after)
        elif before:
            self._tx.delete(before)

    def post(self) -> None:
        name = self._source.name
        mode: UsageMode = "adds" if self._source.mode == "adds" else "stream"
        sums = Counter({key: change for key, change in self._changes.items() if change})
        for row in self._tx.existing([(UsageRow, name, "", *key) for key in sums]):
            sums[row.envelope, row.at] += row.amount
        set_usage(self._tx, [UsageRow(name, "", *key, mode, sums[key]) for key in sorted(sums)])
