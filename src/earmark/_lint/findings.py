"""What a check reports."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

from earmark._lint.values import Place, Unknown, Value

Severity: TypeAlias = Literal["error", "warning", "unknown", "note", "ok"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
UNLIMITED = math.inf
_SUBJECTS_NAMED = 3


@dataclass(frozen=True)
class Side:
    """One of a pair: the queue's clock, or a job's limit."""

    setting: str
    seconds: float | None
    """None if it can't be resolved; `note` then says why."""
    place: Place | None = None
    note: str = ""
    default: bool = False
    """Nothing sets it. `place` is then where it could be set."""

    def exceeds(self, other: "Side") -> bool:
        if self.seconds is None or other.seconds is None:
            return False
        return other.seconds < self.seconds < UNLIMITED


@dataclass(frozen=True)
class Finding:
    severity: Severity
    check: str
    subject: str
    message: str
    fix: str = ""
    place: Place | None = None
    clock: Side | None = None
    limit: Side | None = None
    safe_clock: float | None = None


def side(setting: str, value: Value, *, per_second: int = 1) -> Side:
    if isinstance(value.data, Unknown):
        return Side(setting, None, value.place, value.data.why)
    if value.number is None or value.number < 0:
        why = ", ".join(filter(None, ["it is not a number of seconds", value.note]))
        return Side(setting, None, value.place, why)
    return Side(setting, value.number / per_second, value.place, value.note)


def side_or(default: float, setting: str, value: Value | None, place: Place | None) -> Side:
    """`place` is where the default could be overridden."""
    if value is None or value.data is None:
        return Side(setting, default, place, default=True)
    return side(setting, value)


def zero_is_unlimited(limit: Side) -> Side:
    return replace(limit, seconds=UNLIMITED) if limit.seconds == 0 else limit


def show_seconds(seconds: float) -> str:
    return f"{seconds:.3f}".rstrip("0").rstrip(".")


def collated(findings: Iterable[Finding]) -> list[Finding]:
    """The gravest first. Those that differ only in their subject become one."""
    subjects: dict[Finding, dict[str, None]] = {}
    for finding in _one_for_each_unknown_clock(list(findings)):
        subjects.setdefault(replace(finding, subject=""), {})[finding.subject] = None
    return sorted(
        (replace(finding, subject=_listed(list(names))) for finding, names in subjects.items()),
        key=lambda each: (SEVERITIES.index(each.severity), each.place or ("", 0), each.subject),
    )


def _one_for_each_unknown_clock(findings: list[Finding]) -> Iterator[Finding]:
    """One look at such a clock settles all its jobs, so the longest limit speaks for them."""
    groups: dict[Side, list[Finding]] = {}
    for finding in findings:
        if finding.severity == "unknown" and finding.clock and finding.clock.seconds is None:
            groups.setdefault(finding.clock, []).append(finding)
        else:
            yield finding
    for group in groups.values():
        group.sort(key=lambda each: -((each.limit and each.limit.seconds) or 0))
        yield from (replace(group[0], subject=each.subject) for each in group)


def _listed(names: list[str]) -> str:
    more = len(names) - _SUBJECTS_NAMED
    return "; ".join(names[:_SUBJECTS_NAMED]) + (f"; and {more:,} more" if more > 0 else "")
