"""How amounts, times and settings are written for people."""

from datetime import datetime, timedelta
from decimal import Decimal
from itertools import dropwhile
from zoneinfo import ZoneInfo

from earmark._results import Envelope, Freeze, Limit
from earmark._values.amounts import show_amount
from earmark._values.names import EVERYTHING
from earmark._values.times import show_time, to_micros

NONE = "none"
"""Stands for an empty setting, in output and in input."""


def money(amount: Decimal | str, unit: str) -> str:
    return f"{show_amount(Decimal(amount), unit)} {unit}".rstrip()


def percent(share: Decimal | str) -> str:
    return f"{(Decimal(share) * 100).normalize():f}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def moment(at: datetime, now: datetime) -> str:
    return show_time(to_micros(at), to_micros(now))


def lasting(seconds: float) -> str:
    """A length of time, in its two largest units."""
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f}ms" if seconds > 0 else "0s"
    if seconds < 59.95:
        return f"{round(seconds, 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    parts = [(minutes // 1440, "d"), (minutes // 60 % 24, "h"), (minutes % 60, "m"), (rest, "s")]
    largest = list(dropwhile(lambda part: not part[0], parts))[:2]
    return " ".join(f"{count}{unit}" for count, unit in largest if count)


def time_left(until: datetime, now: datetime) -> str:
    return lasting((until - now).total_seconds())


def ago(at: datetime, now: datetime) -> str:
    seconds = round((now - at).total_seconds())
    return f"{lasting(seconds)} ago" if seconds > 0 else "just now"


def process(pid: int, host: str) -> str:
    return f"process {pid} on {host}"


def span(start: datetime | None, end: datetime | None, tz: str) -> str:
    """A stretch of the calendar, with its last day included."""
    if start is None or end is None:
        return "all time"
    start, end = start.astimezone(ZoneInfo(tz)), end.astimezone(ZoneInfo(tz))
    if end - start <= timedelta(hours=2):
        return f"{start:%Y-%m-%d %H:%M} to {end:%H:%M} {tz}"
    first, last = start.date(), (end - timedelta(seconds=1)).date()
    return f"{first} {tz}" if first == last else f"{first} to {last} {tz}"


def limit_text(limit: Limit, unit: str) -> str:
    """Spelled like `--limit`."""
    parts = (show_amount(limit.cap, unit), limit.period, "actor" if limit.per_actor else None)
    return "/".join(part for part in parts if part)


def settings(envelope: Envelope) -> dict[str, str]:
    def amount(value: Decimal | None) -> str:
        return NONE if value is None else show_amount(value, envelope.unit)

    return {
        "cap": amount(envelope.cap),
        "unit": envelope.unit,
        "period": envelope.period or NONE,
        "tz": envelope.tz,
        "max_hold": amount(envelope.max_hold),
        "limits": ", ".join(limit_text(each, envelope.unit) for each in envelope.limits) or NONE,
        "enforce": "true" if envelope.enforce else "false",
        "alert_at": ", ".join(map(percent, envelope.alert_at)) or NONE,
        "pad": f"{envelope.pad:g}" if isinstance(envelope.pad, float) else envelope.pad or NONE,
    }


def summary(envelope: Envelope) -> str:
    """Its settings in a few words, without those that do nothing."""
    shown = settings(envelope)
    cap = (
        f"no cap, in {envelope.unit}" if envelope.cap is None else f"{shown['cap']} {envelope.unit}"
    )
    parts = [cap + (f" per {envelope.period}" if envelope.period else "")]
    if envelope.tz != "UTC":
        parts[0] += f" ({envelope.tz})"
    for name, words in [
        ("max_hold", "holds up to"),
        ("limits", "limits"),
        ("alert_at", "alerts at"),
        ("pad", "pad"),
    ]:
        if shown[name] != NONE:
            parts.append(f"{words} {shown[name]}")
    if not envelope.enforce:
        parts.append("not enforced")
    return "; ".join(parts)


def freeze_target(prefix: str, actor: str | None) -> str:
    what = "everything" if prefix == EVERYTHING else prefix
    return what if actor in (None, EVERYTHING) else f"{what} for {actor}"


def freeze_text(freeze: Freeze, now: datetime) -> str:
    why = f": {freeze.reason}" if freeze.reason else ""
    target = freeze_target(freeze.prefix, freeze.actor)
    return f"{freeze.frozen_by} froze {target} at {moment(freeze.frozen_at, now)}{why}"
