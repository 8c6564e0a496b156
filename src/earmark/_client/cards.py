"""`em.cards`"""

from __future__ import annotations

import builtins

from earmark._client.flows import Flow
from earmark._client.handles import HoldHandle
from earmark._client.twins import Acting, Awaiting, Blocking, operation
from earmark._queries.cards import ListCards, ListUnbooked
from earmark._results.cards import Card, Unbooked
from earmark._rules.cards.mapping import DisableCard, SetCard
from earmark._rules.cards.reservations import AttachHold
from earmark._values.names import parse_actor, parse_name, parse_word
from earmark._wire.arguments import maybe_path


class CardCalls(Acting):
    @operation
    def set(self, card: str, envelope: str, actor: str) -> Flow[Card]:
        """Have the card with this issuer's id spend from `envelope`, in the name of `actor`.

        What the card spent before it had an envelope is booked now.
        """
        path = parse_name(envelope, "envelope")
        return self._send(SetCard(parse_word(card, "card"), path, parse_actor(actor)))

    @operation
    def disable(self, card: str) -> Flow[Card]:
        """Decline it until it is set again. Captures and refunds are still booked."""
        return self._send(DisableCard(parse_word(card, "card")))

    @operation
    def attach(self, card: str, hold: HoldHandle | str) -> Flow[None]:
        """Let your hold pay for one purchase on this card, so that it counts only once.

        From then on the card's transactions settle it, and a commit of yours books nothing.
        """
        id = parse_word(hold if isinstance(hold, str) else getattr(hold, "id", hold), "hold")
        info = yield from self._send(AttachHold(parse_word(card, "card"), id))
        if isinstance(hold, HoldHandle):
            hold._info = info

    @operation
    def list(self, envelope: str | None = None) -> Flow[builtins.list[Card]]:
        """The cards, or those under `envelope`, by id."""
        return self._ask(ListCards(maybe_path(envelope)))

    @operation
    def unbooked(self) -> Flow[builtins.list[Unbooked]]:
        """The transactions that are kept but count in no envelope yet, each with the reason."""
        return self._ask(ListUnbooked())


class Cards(CardCalls, Blocking):
    """Puts payment cards under budgets."""


class AsyncCards(CardCalls, Awaiting):
    """Puts payment cards under budgets."""
