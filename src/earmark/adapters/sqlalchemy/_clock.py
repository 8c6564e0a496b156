"""The database's time, in the form that a given column keeps it."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from earmark._values.times import SECOND


def now(dialect: str, column: sa.Column[Any], plus: int = 0) -> sa.ColumnElement[datetime]:
    """`plus` is in microseconds."""
    if dialect == "sqlite":
        # Times are compared as text there, so this has the six decimals that SQLAlchemy writes.
        shift = f"+{plus / SECOND:.3f} seconds"
        return sa.func.strftime("%Y-%m-%d %H:%M:%f000", "now", shift, type_=sa.DateTime())
    # now() would be the start of the transaction, when a lease that has run out was still live.
    moment: sa.ColumnElement[datetime] = sa.func.clock_timestamp(type_=sa.DateTime(timezone=True))
    if not getattr(column.type, "timezone", False):
        # Otherwise sessions in different time zones would disagree about a lease.
        moment = sa.func.timezone("UTC", moment, type_=sa.DateTime())
    # As text in seconds: an interval in days would follow the session's daylight saving.
    span = sa.cast(sa.literal(f"{plus / SECOND:.6f} seconds"), sa.Interval())
    return moment + span if plus else moment


def aware(moment: datetime) -> datetime:
    """A time without a zone is in UTC."""
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
