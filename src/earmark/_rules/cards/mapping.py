"""Which envelope a card spends from, and in whose name."""

from msgspec.structs import replace

from earmark._results.cards import Card
from earmark._rules.base import Tx
from earmark._rules.budgets.places import find_place
from earmark._rules.cards.accounts import acting_for
from earmark._rules.cards.authorizations import follow
from earmark._rules.cards.rows import AuthRow, CardRow, OnCard, locked_card
from earmark._rules.cards.scans import UnbookedTransactions, UnheldAuthorizations
from earmark._rules.cards.transactions import book_all
from earmark.errors import Invalid, NotFound


class SetCard(OnCard[Card], frozen=True):
    envelope: str
    actor: str


class DisableCard(OnCard[Card], frozen=True):
    pass


def set_card(command: SetCard, tx: Tx) -> Card:
    before, place = locked_card(tx, command.card), find_place(tx, command.envelope)
    if place.delegations:
        raise Invalid(
            f"{place.path} is a delegation, which a card outlives. Put the card under "
            f"{place.home.path}, and attach the delegation's holds to it.",
            field="envelope",
        )
    card = CardRow(command.card, command.envelope, command.actor)
    if card != before:
        tx.put(card)
        tx.emit("card.set", card.envelope, {"card": card.id, "actor": card.actor})
    acting_for(tx, card.id)
    captured = book_all(tx, tx.scan(UnbookedTransactions(card.id)))
    for id in sorted(captured | {auth.id for auth in tx.scan(UnheldAuthorizations(card.id))}):
        follow(tx, tx.need(AuthRow, card.id, id))
    return card.info()


def disable_card(command: DisableCard, tx: Tx) -> Card:
    if (card := locked_card(tx, command.card)) is None:
        raise NotFound(
            f"There is no card {command.card}. See them with `earmark cards list`.",
            name=command.card,
        )
    if card.enabled:
        tx.put(card := replace(card, enabled=False))
        tx.emit("card.disabled", card.envelope, {"card": card.id})
    return card.info()
