"""How the store is set up, as far as a crash is concerned."""

from earmark._rules.base import Durability, Query, Tx


class GetDurability(Query[Durability], frozen=True):
    pass


def get_durability(query: GetDurability, tx: Tx) -> Durability:
    return tx.durability()
