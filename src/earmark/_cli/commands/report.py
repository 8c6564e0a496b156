"""`earmark report`"""

import csv
import io
import re
import sys
from collections.abc import Iterator
from typing import Annotated
from zoneinfo import ZoneInfo

from cyclopts import Parameter

from earmark._cli.connecting import open_ledger
from earmark._cli.options import DEFAULTS, Common
from earmark._cli.output import plain_number, show
from earmark._cli.terminal import Line, Part, escaped, table, text
from earmark._results import Report, ReportRow
from earmark._values.amounts import show_amount
from earmark._words.wording import money, span
from earmark.errors import Invalid

_AMOUNTS = ("spent", "stated", "estimated", "refunds", "outside", "overage", "in_doubt", "held")
# Where ";" separates columns, a spreadsheet starts a new cell after each one.
_FORMULA_START = re.compile(r"(^|;)(?=[\s\"]*[=+\-@])")


def report(
    path: str,
    /,
    *,
    period: Annotated[str | None, Parameter(metavar="PERIOD")] = None,
    by: Annotated[str, Parameter(metavar="WHAT")] = "actor",
    as_csv: Annotated[bool, Parameter(name="--csv")] = False,
    common: Common = DEFAULTS,
) -> None:
    """Break a period's spend down, with estimates apart.

    Args:
        path: The envelope, with all below it.
        period: 2026-10, 2026-Q4, 2026-W41, 2026-10-01..2026-10-15 or all, in the envelope's time
            zone. Defaults to its current period.
        by: actor (the default), kind, envelope, or a label's name.
        as_csv: Print CSV, with a row for each group and no total.
    """
    if as_csv and common.json:
        raise Invalid("Pass --csv or --json, not both.", field="csv")
    with open_ledger(common) as em:
        found = em.report(path, period=period, by=by)
    if as_csv:
        _write_csv(found)
    else:
        show(common, found, _lines(found))


def _lines(found: Report) -> Iterator[Line]:
    total, when = found.total, span(found.period_start, found.period_end, found.tz)
    yield text((found.path, "bold"), f" in {found.unit}, {when}")
    if not found.rows:
        yield "Nothing was spent or held."
        return
    columns = ["stated", "estimated", *(c for c in ("refunds", "outside") if getattr(total, c))]
    columns.append("spent")

    def cells(name: str, row: ReportRow, style: str = "") -> list[Part]:
        amounts = [show_amount(getattr(row, column), found.unit) for column in columns]
        return [(cell, style) for cell in (name, f"{row.count:,}", *amounts)]

    by = found.by.removeprefix("label:")
    header = [by[:1].upper() + by[1:], "Count", *(column.capitalize() for column in columns)]
    rows = [cells("(none)" if row.group is None else row.group, row) for row in found.rows]
    yield ""
    yield from table(header, [*rows, cells("Total", total, "bold")], numbers=range(1, len(header)))
    notes = [
        f"{money(amount, found.unit)} {words}."
        for amount, words in [
            (total.overage, "of the spend is overage, which no hold covered"),
            (total.in_doubt, "more is in doubt, and may have been spent"),
            (total.held, "more is held"),
        ]
        if amount
    ]
    if notes:
        yield from ["", *notes]


def _write_csv(found: Report) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    bounds = [
        at.astimezone(ZoneInfo(found.tz)).isoformat() if at else ""
        for at in (found.period_start, found.period_end)
    ]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["path", "period_start", "period_end", "unit", "group", *_AMOUNTS, "count"])
    for row in found.rows:
        names = [_inert(found.path), *bounds, _inert(found.unit), _inert(row.group or "")]
        writer.writerow([*names, *(plain_number(getattr(row, a)) for a in _AMOUNTS), row.count])


def _inert(cell: str) -> str:
    """Agents choose these names, and a spreadsheet would run one that looks like a formula."""
    return _FORMULA_START.sub(r"\1'", escaped(cell))
