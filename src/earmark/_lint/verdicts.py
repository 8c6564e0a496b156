"""The rule for every queue: its clock must outlast a job's limit."""

from dataclasses import replace

from earmark._lint.findings import UNLIMITED, Finding, Severity, Side, show_seconds
from earmark._lint.values import Place

MARGIN_SECONDS = 5
"""For a worker to stop a job and acknowledge it."""

RUNS_TWICE = "is handed to a second worker while the first still runs it, so it runs twice"


def judge(check: str, subject: str, clock: Side, limit: Side, outcome: str = RUNS_TWICE) -> Finding:
    """`outcome` ends the sentence "A job that takes over 90 s …"."""

    def verdict(severity: Severity, message: str, fix: str = "") -> Finding:
        stated = [each.place for each in (limit, clock) if each.place and not each.default]
        place = stated[0] if stated else limit.place or clock.place
        return Finding(severity, check, subject, message, fix, place, clock, limit)

    if clock.seconds == UNLIMITED:
        return verdict("ok", "The clock is turned off, so a running job is never handed out again.")
    if clock.seconds is None or limit.seconds is None:
        sides = {"clock": clock, "limit": limit}
        missing = {name: each for name, each in sides.items() if each.seconds is None}
        finding = verdict(
            "unknown",
            f"The {' and the '.join(missing)} can't be resolved, so a job may run twice.",
            _by_hand(clock, limit),
        )
        return replace(finding, place=next(iter(missing.values())).place or finding.place)

    too_long = f"A job that takes over {show_seconds(clock.seconds)} s {outcome}."
    longest = clock.seconds - MARGIN_SECONDS
    if limit.seconds == UNLIMITED:
        fix = f"Enforce a time limit of at most {show_seconds(longest)} s."
        if longest <= 0:
            fix = f"Enforce a time limit, and raise {clock.setting} above it."
        return verdict("warning", f"Nothing limits how long a job runs. {too_long}", fix)

    safe = limit.seconds + MARGIN_SECONDS
    if clock.seconds >= safe:
        return verdict("ok", "The clock outlasts the limit.")
    fix = f"Raise {clock.setting} to at least {show_seconds(safe)} s"
    fix += f", or lower {limit.setting} to {show_seconds(longest)} s." if longest > 0 else "."
    if limit.seconds > clock.seconds:
        return replace(verdict("error", too_long, fix), safe_clock=safe)
    close = "A job that reaches its limit leaves no time to stop and acknowledge it."
    return replace(verdict("warning", f"{close} {too_long}", fix), safe_clock=safe)


def no_clock(check: str, subject: str, why: str, place: Place | None) -> Finding:
    return Finding("ok", check, subject, f"No clock applies: {why}.", place=place)


def unenforced(limit: Side, clock: Side, why: str) -> Side:
    """A limit that nothing enforces is none, but still shows how long a healthy job may take."""
    return limit if limit.exceeds(clock) else replace(limit, seconds=UNLIMITED, note=why)


def _by_hand(clock: Side, limit: Side) -> str:
    if limit.seconds is not None and limit.seconds < UNLIMITED:
        needed = show_seconds(limit.seconds + MARGIN_SECONDS)
        return f"Check that {clock.setting} is at least {needed} s where you deploy."
    return f"Check that {clock.setting} outlasts {limit.setting} where you deploy."
