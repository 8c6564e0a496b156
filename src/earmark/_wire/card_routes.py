"""The operations on payment cards. An issuer's own messages have signed endpoints instead."""

from earmark._queries import cards
from earmark._rules.cards import mapping, reservations
from earmark._wire.kinds import ACTOR, NAME, WORD, Field
from earmark._wire.routes import PREFIX, listing, route

_CARD = Field("card", WORD)

# fmt: off
ROUTES = (
    route("cards/set", mapping.SetCard, "Put a card under an envelope, in an actor's name.",
        _CARD, Field("envelope", NAME), Field("actor", ACTOR)),
    route("cards/disable", mapping.DisableCard, "Decline a card from now on.", _CARD),
    route("cards/attach", reservations.AttachHold, "Let your hold pay for a purchase on a card.",
        _CARD, Field("hold", WORD)),
    listing("cards/list", cards.ListCards, "Cards, or those under an envelope.", PREFIX),
    listing("cards/unbooked", cards.ListUnbooked, "Transactions that count in no envelope yet."),
)
# fmt: on
