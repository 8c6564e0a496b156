"""Draws envelopes as a tree, with a usage bar for each limit."""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from rich.text import Text

from earmark._cli.terminal import Line, Part, Rigid, stdout, table, text
from earmark._results import DelegationInfo, LimitStatus, Status
from earmark._values.amounts import show_amount
from earmark._words.wording import moment, span

_BAR_WIDTHS = (20, 10, 5)
_NEARLY_FULL = Decimal("0.8")
_ASCII = str.maketrans("█▒░├└│─", "#+.|`|-")


class Branch(NamedTuple):
    status: Status
    delegation: DelegationInfo | None
    children: list["Branch"]


class _Row(NamedTuple):
    stem: str
    name: Part
    use: Status | LimitStatus
    remark: Text | None = None


def draw(trees: list[Branch], actor: str, now: datetime) -> Iterator[Line]:
    painter = _Painter(actor, now)
    for index, tree in enumerate(trees):
        if index:
            yield ""
        yield from painter.tree(tree)


class _Painter:
    def __init__(self, actor: str, now: datetime) -> None:
        console = stdout()
        self._actor, self._now, self._width = actor, now, console.width
        self._glyphs = _ASCII if console.options.ascii_only else {}

    def tree(self, tree: Branch) -> Iterator[Line]:
        top = tree.status
        rows = list(self._rows(tree, None, "", ""))
        header, *lines = self._widest_that_fits(rows, top.unit)
        yield header
        for line, row in zip(lines, rows, strict=True):
            yield line
            if row.remark:
                yield row.remark
        if top.period:
            yield f"The {top.period} is {span(top.period_start, top.period_end, top.tz)}.", "dim"

    def _widest_that_fits(self, rows: list[_Row], unit: str) -> list[Rigid]:
        header = [unit, "Cap", "Spent", "Reserved", "Available", "Used"]
        for bar_width in _BAR_WIDTHS:
            cells = [self._cells(row, unit, bar_width) for row in rows]
            lines = table(header, cells, numbers={1, 2, 3, 4})
            if max(line.content.cell_len for line in lines) <= self._width:
                break
        return lines

    def _rows(self, branch: Branch, parent: Status | None, stem: str, trunk: str) -> Iterator[_Row]:
        """`stem` leads to this branch's name, and `trunk` runs past all that is below it."""
        status = branch.status
        name = status.path.removeprefix(f"{parent.path}/") if parent else status.path
        margin = trunk + ("│  " if branch.children else "   ")
        notes = Text("; ").join(text(note) for note in self._notes(branch, parent))
        remark = text(self._drawn(margin), notes) if notes else None
        yield _Row(stem, (name, "bold"), status, remark)
        for limit in status.limits:
            is_own = limit.envelope == status.path
            if is_own and (limit.period, limit.per_actor) != (status.period, False):
                label = self._actor if limit.per_actor else "limit"
                yield _Row(margin, (f"({label})", "dim"), limit)
            elif not is_own and parent is None:  # Else the rows above show it.
                label = limit.envelope + (f", {self._actor}" if limit.per_actor else "")
                yield _Row(margin, (f"(in {label})", "dim"), limit)
        for child in branch.children:
            fork, onward = ("└─ ", "   ") if child is branch.children[-1] else ("├─ ", "│  ")
            yield from self._rows(child, status, trunk + fork, trunk + onward)

    def _notes(self, branch: Branch, parent: Status | None) -> Iterator[Part]:
        status, sub, unit = branch.status, branch.delegation, branch.status.unit
        if status.frozen and not (parent and parent.frozen):
            yield "frozen", "bold red"
        if not status.enforce:
            yield "not enforced", "yellow"
        if status.overage:
            yield f"{show_amount(status.overage, unit)} of the spend is overage", "yellow"
        if sub:
            end = f"until {moment(sub.expires_at, self._now)}" if sub.state == "open" else None
            yield f"delegated by {sub.actor} {end or f'and now {sub.state}'}", "dim"
        if status.max_hold is not None and status.max_hold != (parent and parent.max_hold):
            yield f"holds up to {show_amount(status.max_hold, unit)}", "dim"
        for limit in status.limits:
            if limit.top_up and limit.envelope == status.path:
                period = f" this {limit.period}" if limit.period else ""
                yield f"topped up by {show_amount(limit.top_up, unit)}{period}", "dim"

    def _cells(self, row: _Row, unit: str, bar_width: int) -> list[Part]:
        use = row.use
        cap = "-" if use.cap is None else show_amount(use.cap, unit)
        return [
            text(self._drawn(row.stem), row.name),
            text(cap, (f"/{use.period}", "dim") if use.period else ""),
            show_amount(use.spent, unit),
            show_amount(use.reserved, unit),
            "no limit" if use.available is None else show_amount(use.available, unit),
            self._bar(use, bar_width),
        ]

    def _bar(self, use: Status | LimitStatus, width: int) -> Part:
        if not use.cap:
            return "" if use.cap is None else ("closed", "red")
        share = (use.spent + use.reserved) / use.cap
        # Rounded down, so that a full bar and 100% mean that nothing is left.
        spent, taken = (min(width, int(s * width)) for s in (use.spent / use.cap, share))
        colour = "red" if share >= 1 else "yellow" if share >= _NEARLY_FULL else "green"
        return text(
            (("█" * spent + "▒" * (taken - spent)).translate(self._glyphs), colour),
            self._drawn("░" * (width - taken)),
            f"{int(share * 100):>4}%" if share < 10 else " >10x",
        )

    def _drawn(self, glyphs: str) -> Part:
        return glyphs.translate(self._glyphs), "dim"
