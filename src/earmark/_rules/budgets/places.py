"""Where in a budget tree something stands, and the locks that guard it.

Holding a tree's lock exclusively gives the whole tree. Work that stays inside one delegation
shares the tree's lock and takes the delegation's own, so such workers don't wait for each other.
"""

from functools import lru_cache
from hashlib import blake2b

from msgspec import Struct

from earmark._rules.base import Key, Locks, Tx
from earmark._rules.budgets.rows import DelegatedPathRow, DelegationRow, EnvelopeRow, HoldRow
from earmark._rules.parties import foreign_hold, guarded_hold, is_party
from earmark._values.names import prefixes, root_of
from earmark.errors import NotFound


class Place(Struct, frozen=True, gc=False):
    path: str
    envelopes: list[EnvelopeRow]
    """From the root down."""
    delegations: tuple[str, ...]
    """Ids, outermost first. Delegations always stand below the envelopes."""

    @property
    def root(self) -> str:
        return self.envelopes[0].path

    @property
    def home(self) -> EnvelopeRow:
        return self.envelopes[-1]

    @property
    def unit(self) -> str:
        return self.envelopes[0].unit

    @property
    def delegation(self) -> str | None:
        return self.delegations[-1] if self.delegations else None


@lru_cache(maxsize=1024)
def tree_locks(path: str) -> Locks:
    return ((f"budget:{root_of(path)}", True),)


def lock_tree(tx: Tx, path: str) -> None:
    tx.lock(tree_locks(path)[0][0])


def _lock_place(tx: Tx, place: Place) -> Place:
    tree = tree_locks(place.path)[0][0]
    if not place.delegations:
        tx.lock(tree)
        return place
    own = f"budget:{place.path}"
    tx.expect_locks(((tree, False), (own, True)))
    if not tx.owns(tree):
        tx.lock(tree, exclusive=False)
        tx.lock(own)
    return place


@lru_cache(maxsize=1024)
def _envelope_keys(path: str) -> tuple[Key, ...]:
    return tuple((EnvelopeRow, prefix) for prefix in prefixes(path))


def envelopes_down_to(tx: Tx, path: str) -> list[EnvelopeRow]:
    return tx.existing(_envelope_keys(path))


def delegation_at(tx: Tx, path: str) -> DelegationRow | None:
    latest = tx.get(DelegatedPathRow, path)
    return None if latest is None else tx.need(DelegationRow, latest.delegation)


def find_place(tx: Tx, path: str) -> Place:
    """The envelope or the latest delegation at `path`, locked."""
    envelopes = envelopes_down_to(tx, path)
    if envelopes and envelopes[-1].path == path:
        return _lock_place(tx, Place(path, envelopes, ()))
    if delegation := delegation_at(tx, path):
        return _lock_place(tx, place_inside(tx, delegation))
    raise NotFound(
        f"There is no envelope {path}. See the ones that exist with `earmark status`, "
        f"or create it with `earmark envelope set {path} --cap N`.",
        name=path,
    )


def place_inside(tx: Tx, delegation: DelegationRow) -> Place:
    envelopes = envelopes_down_to(tx, delegation.home)
    return Place(delegation.path, envelopes, (*delegation.above, delegation.id))


def place_above(tx: Tx, delegation: DelegationRow) -> Place:
    parent = delegation.path.rpartition("/")[0]
    return Place(parent, envelopes_down_to(tx, delegation.home), delegation.above)


def place_of(tx: Tx, home: str, delegation: str | None) -> Place:
    if delegation is None:
        return _lock_place(tx, Place(home, envelopes_down_to(tx, home), ()))
    return _lock_place(tx, place_inside(tx, tx.need(DelegationRow, delegation)))


def find_hold(tx: Tx, id: str, only_own: bool = False) -> tuple[HoldRow, Place]:
    """`only_own` holds a caller with all rights to the rule that binds an agent's token."""
    hold = tx.get(HoldRow, id)
    if hold is None:
        raise NotFound(f"There is no hold {id}. List them with `earmark holds --all`.", name=id)
    place = place_of(tx, hold.home, hold.delegation)
    if only_own and hold.guarded:
        raise guarded_hold(id)
    if only_own and not is_party(hold, tx.caller.actor):
        raise foreign_hold(id, hold.actor)
    return hold, place


def payer_at(tx: Tx, place: Place) -> str:
    if place.delegations:
        return tx.need(DelegationRow, place.delegations[-1]).payer
    return tx.caller.actor


def keyed_hold_id(ledger_id: str, path: str, key: str) -> str:
    text = f"{ledger_id}\n{root_of(path)}\n{key}"
    return "hk_" + blake2b(text.encode(), digest_size=16).hexdigest()


def hold_under(tx: Tx, path: str, key: str | None) -> tuple[str, HoldRow | None]:
    """The id that a request's hold has, and that hold if it exists already."""
    if key is None:
        id = "h_" + tx.request_id
        return id, tx.get(HoldRow, id) if tx.resent else tx.peek(HoldRow, id)
    id = keyed_hold_id(tx.ledger_id, path, key)
    return id, tx.get(HoldRow, id)
