"""Reads the files of one delivery into one bill."""

import stat
from collections.abc import Callable, Iterable, Mapping
from decimal import localcontext
from os import PathLike
from pathlib import Path

from earmark._values.amounts import MAX_AMOUNT, ONE, to_decimal
from earmark.adapters.bills._file import Sums, add_file, blaming, open_table
from earmark.adapters.bills._layouts import Layout
from earmark.adapters.bills._options import BillOptions, checked
from earmark.adapters.bills._query import TallyQuery
from earmark.adapters.bills._results import Bill, Span, Total
from earmark.adapters.bills._rounding import EXACT, apportioned
from earmark.adapters.bills._sources import is_rounded, source_name
from earmark.adapters.bills._tallies import Tallies
from earmark.adapters.bills._workspace import open_workspace
from earmark.errors import Invalid


def read_bills(
    paths: Iterable[str | PathLike[str]],
    options: BillOptions,
    known: Mapping[str, str] | None = None,
    on_progress: Callable[[int, int], object] | None = None,
) -> Bill:
    """The exact totals of one delivery, or `Invalid` with the file, the line and the cause.

    `known` gives a hold's id by the id of its resource. `on_progress` is called with the bytes
    done and the bytes in all. A file that is given twice, under any name, counts once.
    """
    options = checked(options)
    sizes = {path: _size(path) for path in map(Path, paths)}
    if not sizes:
        raise Invalid("Name at least one file of the bill.", field="file")
    report = on_progress or (lambda done, in_all: None)
    done, in_all = 0, sum(sizes.values())
    sums = Sums()
    layouts: list[Layout] = []
    seen: dict[bytes, Path] = {}
    report(done, in_all)
    with open_workspace(known or {}) as workspace:
        for path, size in sizes.items():
            with blaming(path):
                table = open_table(path, options, workspace)
                layouts.append(table.layout)
                _check_alike(layouts[0], table.layout)
                query = TallyQuery(table.layout, options, match_resources=bool(known))
                tallies = Tallies(workspace, query)
                for position in table.feed(tallies):
                    report(done + min(position, size), in_all)
                original = seen.setdefault(table.fingerprint(), path)
                if original is path:
                    with localcontext(EXACT):
                        add_file(sums, table, tallies, options)
                else:
                    sums.notes.append(f"{path} is a copy of {original}, and was left out.")
            done += size
            report(done, in_all)
    return _bill(sums, layouts[0])


def _size(path: Path) -> int:
    with blaming(path):
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise Invalid("It is a folder or a pipe. Name each file of the bill.")
    return status.st_size


def _check_alike(first: Layout, layout: Layout) -> None:
    if layout.name != first.name:
        raise Invalid(
            f"Its layout is {layout.name}, and that of the first file is {first.name}. "
            "Reconcile each provider's delivery by itself."
        )


def _bill(sums: Sums, layout: Layout) -> Bill:
    keys = sorted(sums.by_key)
    shares = apportioned([sums.by_key[key].amount for key in keys])
    if max(map(abs, [sum(shares), *shares])) > MAX_AMOUNT * ONE:
        raise Invalid("The bill comes to more than the limit of 10^15.", field="file")
    totals = tuple(
        Total(*key[:3], key[3] or None, to_decimal(share), sums.by_key.pop(key).rows)
        for key, share in zip(keys, shares, strict=True)
    )
    notes = [
        f"A spreadsheet has rounded the account's id to {account}. Pass the --source of earlier "
        "deliveries, or this one will add to them."
        for account in sorted(filter(is_rounded, sums.accounts))
    ]
    return Bill(
        layout=layout.name,
        source=source_name(sums.accounts or [layout.default_provider]),
        rows=sum(total.rows for total in totals),
        total=to_decimal(sum(shares)),
        totals=totals,
        final=bool(totals) and not sums.open_periods,
        final_periods=frozenset(total.period for total in totals) - sums.open_periods,
        spans=None if layout.is_cloud_export else _joined(sums.spans),
        daily=sums.daily,
        notes=(*sums.notes, *notes),
    )


def _joined(spans: list[Span]) -> tuple[Span, ...]:
    joined: list[Span] = []
    for span in sorted(spans):
        if joined and span.start <= joined[-1].end:
            joined[-1] = Span(joined[-1].start, max(joined[-1].end, span.end))
        else:
            joined.append(span)
    return tuple(joined)
