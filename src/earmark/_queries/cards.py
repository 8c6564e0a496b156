"""Lists of cards, and of their money that counts nowhere yet."""

from earmark._results.cards import Card, Unbooked
from earmark._rules.base import Listing, Lookup, Tx
from earmark._rules.cards.rows import CardRow, TransactionRow
from earmark._rules.cards.transactions import why_unbooked
from earmark._values.amounts import to_decimal
from earmark._values.times import to_datetime


class ListCards(Listing[list[Card]], frozen=True):
    prefix: str | None
    limit: int | None = None

    @staticmethod
    def position(item: Card) -> str:
        return item.id


class ListUnbooked(Listing[list[Unbooked]], frozen=True):
    limit: int | None = None

    @staticmethod
    def position(item: Unbooked) -> str:
        return item.id


class Cards(Lookup[CardRow], frozen=True):
    sql_name = "card_list"
    returns = CardRow

    prefix: str | None = None
    after: str | None = None
    most: int | None = None


class _Unbooked(Lookup[TransactionRow], frozen=True):
    sql_name = "unbooked_list"
    returns = TransactionRow

    after: str | None
    most: int | None


def list_cards(query: ListCards, tx: Tx) -> list[Card]:
    return [row.info() for row in tx.stream(Cards(query.prefix, query.after, query.limit))]


def list_unbooked(query: ListUnbooked, tx: Tx) -> list[Unbooked]:
    rows = list(tx.stream(_Unbooked(query.after, query.limit)))
    return [
        Unbooked(
            row.id,
            row.card,
            to_decimal(row.unbooked),
            row.currency,
            row.merchant,
            to_datetime(row.at),
            why_unbooked(tx, row),
        )
        for row in rows
    ]
