"""How far estimates were off, by actor and kind."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from math import ceil

from earmark._queries.paging import in_tree, page_of
from earmark._results.planning import Estimate
from earmark._rules.base import Columns, Listing, Lookup, Tx
from earmark._rules.budgets.padding import pad_for
from earmark._rules.budgets.places import Place, find_place
from earmark._rules.budgets.scans import EnvelopesUnder
from earmark._values.amounts import Units, to_decimal
from earmark._values.times import Micros


class ListEstimates(Listing[list[Estimate]], frozen=True):
    prefix: str | None
    within: int
    limit: int | None = None

    @staticmethod
    def position(item: Estimate) -> str:
        return f"{in_tree(item.envelope)}\x02{item.actor}\x02{item.kind or ''}"


class _Outcome(Columns, frozen=True):
    actor: str
    kind: str | None
    amount: Units
    padding: Units
    actual: Units
    overage: Units


class _Outcomes(Lookup[_Outcome], frozen=True):
    sql_name = "estimate_outcomes"
    returns = _Outcome

    root: str
    path: str
    since: Micros


class _Sums:
    def __init__(self) -> None:
        self.estimated = self.actual = self.overage = 0
        self.errors = array("d")


def list_estimates(query: ListEstimates, tx: Tx) -> list[Estimate]:
    paths = [query.prefix] if query.prefix else _roots(tx)
    found = (each for path in paths for each in _in(tx, find_place(tx, path), query.within))
    return page_of(query, found, query.limit)


def _roots(tx: Tx) -> list[str]:
    return [row.path for row in tx.scan(EnvelopesUnder(None)) if "/" not in row.path]


def _in(tx: Tx, place: Place, within: int) -> Iterator[Estimate]:
    groups: defaultdict[tuple[str, str | None], _Sums] = defaultdict(_Sums)
    for hold in tx.stream(_Outcomes(place.root, place.path, tx.now - within)):
        if estimate := hold.amount - hold.padding:
            sums = groups[hold.actor, hold.kind]
            sums.estimated += estimate
            sums.actual += hold.actual
            sums.overage += hold.overage
            sums.errors.append((hold.actual - estimate) / estimate)
    for (actor, kind), sums in groups.items():
        errors, pad = sorted(sums.errors), pad_for(tx, place, actor, kind)
        tenth = len(errors) - ceil(0.9 * len(errors))
        bias = (sums.actual - sums.estimated) / sums.estimated
        yield Estimate(
            place.path,
            actor,
            kind,
            place.unit,
            len(errors),
            to_decimal(sums.estimated),
            to_decimal(sums.actual),
            to_decimal(sums.overage),
            round(bias, 4),
            round(errors[tenth], 4),
            round(errors[-1 - tenth], 4),
            float(pad.factor) if pad else 1.0,
        )
