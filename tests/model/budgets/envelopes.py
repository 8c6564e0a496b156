"""`em.envelopes`"""

from decimal import Decimal
from typing import NamedTuple

from earmark import Invalid, KeyConflict, NotFound
from tests.model.budgets.books import Delegation, Envelope
from tests.model.budgets.delegations import cut_short
from tests.model.budgets.room import limits_of, zone_of
from tests.model.outcomes import Facts


class TopUp(NamedTuple):
    calendar: tuple
    span: tuple
    actor: str | None
    amount: Decimal


class Envelopes:
    def __init__(self, books):
        self._books = books

    def set(self, path, **settings):
        books = self._books
        envelope = books.places.get(path)
        if not isinstance(envelope, Envelope):
            above = path.rpartition("/")[0]
            parent = books.find(above) if above else None
            if isinstance(parent, Delegation):
                raise NotFound
            if envelope and envelope.state == "open":
                raise KeyConflict
            envelope = books.places[path] = Envelope(path, parent)
        before = _counts_kept(envelope)
        for name, value in settings.items():
            is_amount = name in ("cap", "max_hold") and value is not None
            setattr(envelope, name, Decimal(value) if is_amount else value)
        has_spend = any(envelope in hold.place.lineage() for hold in books.committed)
        books.reach("recount", has_spend and _counts_kept(envelope) - before)
        self._end_orphaned_top_ups()
        cut_short(books)
        return _settings_of(envelope)

    def ensure(self, path, **settings):
        if isinstance(found := self._books.places.get(path), Envelope):
            return _settings_of(found)
        return self.set(path, **settings)

    def top_up(self, path, amount, *, period="own", actor=None):
        envelope = self._books.find(path)
        if isinstance(envelope, Delegation):
            raise Invalid
        wanted = (envelope.period if period == "own" else period, actor is not None)
        for limit in limits_of(envelope):
            if limit.cap is not None and (limit.period, limit.per_actor) == wanted:
                span = limit.span(self._books.clock.now)
                envelope.top_ups.append(TopUp(limit.calendar, span, actor, Decimal(amount)))
                self._books.reach("top-up" if actor is None else "top-up for one actor")
                return
        raise Invalid

    def _end_orphaned_top_ups(self):
        for envelope in self._books.places.values():
            for top_up in list(envelope.top_ups):
                if (top_up.calendar, top_up.actor is not None) not in _counts_kept(envelope):
                    envelope.top_ups.remove(top_up)
                    self._books.reach("top-up ends with its limit")


def _counts_kept(envelope):
    return {(limit.calendar, limit.per_actor) for limit in limits_of(envelope)}


def _settings_of(envelope):
    names = ("path", "cap", "period", "max_hold", "enforce")
    return Facts(**{name: getattr(envelope, name) for name in names}, tz=zone_of(envelope))
