"""Finds an envelope or delegation and the levels above it, and names the locks that guard them.

Locks follow paths: whoever has a path's exclusively, and shares those above it, owns all below it.
A spend needs only its branch or its delegation, so unrelated workers don't wait for each other.
"""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b

from msgspec import Struct
from msgspec.structs import replace

from earmark._budgets.events import ENVELOPE_SET
from earmark._budgets.parties import foreign_hold, guarded_hold, is_party
from earmark._budgets.rows import CounterRow, DelegationRow, EnvelopeRow, HoldRow, Labels, PlanRow
from earmark._core.access.tokens import DelegatedPathRow
from earmark._core.rows import LEDGER_LOCK, Key, Locks, Tx
from earmark._core.values.amounts import plain
from earmark._core.values.names import parent_of, prefixes, root_of
from earmark._core.values.times import Micros
from earmark.errors import NotFound

MOST_TREES_LOCKED = 64


class Place(Struct, frozen=True, gc=False):
    path: str
    envelopes: list[EnvelopeRow]
    """From the root down."""
    delegations: tuple[str, ...]
    """Ids, outermost first. Delegations always stand below the envelopes."""
    labels: Labels | None = None
    """Those of the spend. None for a delegation's own amount, which no limit per label counts."""
    also: tuple["Place", ...] = ()
    """The envelopes in other trees that count the spend too."""

    @property
    def everywhere(self) -> tuple["Place", ...]:
        return self, *self.also

    @property
    def binding(self) -> list[EnvelopeRow]:
        """Every envelope whose settings apply."""
        if not self.also:
            return self.envelopes
        return [envelope for place in self.everywhere for envelope in place.envelopes]

    @property
    def has_credits(self) -> bool:
        return any(envelope.has_credits for envelope in self.binding)

    @property
    def also_paths(self) -> tuple[str, ...]:
        return tuple(place.path for place in self.also) if self.also else ()

    @property
    def root(self) -> str:
        return self.envelopes[0].path

    @property
    def home(self) -> EnvelopeRow:
        return self.envelopes[-1]

    @property
    def branch(self) -> str:
        """The first envelope on the way down that binds, or else the last."""
        for envelope in self.envelopes:
            if envelope.binds:
                break
        return envelope.path

    @property
    def unit(self) -> str:
        return self.envelopes[0].unit

    @property
    def delegation(self) -> str | None:
        return self.delegations[-1] if self.delegations else None

    def last_period_start(self, at: Micros) -> Micros:
        return max(envelope.last_period_start(at) for envelope in self.envelopes)


@lru_cache(maxsize=4096)
def path_locks(path: str) -> Locks:
    return tuple((f"budget:{prefix}", prefix == path) for prefix in prefixes(path))


@lru_cache(maxsize=4096)
def tree_locks(path: str) -> Locks:
    return path_locks(root_of(path))


def lock_tree(tx: Tx, path: str) -> None:
    tx.lock_nested(tree_locks(path))


def lock_trees(tx: Tx, paths: Iterable[str]) -> None:
    """All in one restart of the batch, or the whole ledger if they are too many to lock."""
    trees = set(map(tree_locks, paths))
    if len(trees) <= MOST_TREES_LOCKED:
        tx.lock_nested(*sorted(trees))
    else:
        tx.lock(LEDGER_LOCK)


def lock_branch(tx: Tx, place: Place) -> None:
    tx.lock_nested(path_locks(place.branch))


def owns(tx: Tx, path: str) -> bool:
    return any(tx.owns(name) for name, _ in path_locks(path))


def _lock_place(tx: Tx, place: Place) -> Place:
    tx.lock_nested(path_locks(place.path if place.delegations else place.branch))
    return place


@lru_cache(maxsize=1024)
def _envelope_keys(path: str) -> tuple[Key, ...]:
    return tuple((EnvelopeRow, prefix) for prefix in prefixes(path))


def envelopes_down_to(tx: Tx, path: str) -> list[EnvelopeRow]:
    return tx.existing(_envelope_keys(path))


def delegation_at(tx: Tx, path: str) -> DelegationRow | None:
    latest = tx.get(DelegatedPathRow, path)
    return None if latest is None else tx.need(DelegationRow, latest.delegation)


def find_place(tx: Tx, path: str, *, create: bool = False, labels: Labels | None = None) -> Place:
    """The envelope or the latest delegation at `path`, locked.

    With `create`, a missing envelope is made if its parent has a default plan.
    """
    envelopes = envelopes_down_to(tx, path)
    if envelopes and envelopes[-1].path == path:
        return _lock_place(tx, Place(path, envelopes, (), labels))
    if delegation := delegation_at(tx, path):
        return _lock_place(tx, replace(place_inside(tx, delegation), labels=labels))
    if create and (new := first_use(tx, envelopes, path)):
        return Place(path, [*envelopes, new], (), labels)
    raise NotFound(
        f"There is no envelope {path}. See the ones that exist with `earmark status`, "
        f"or create it with `earmark envelope set {path} --cap N`.",
        name=path,
    )


def first_use(tx: Tx, above: list[EnvelopeRow], path: str) -> EnvelopeRow | None:
    """Make a missing envelope, if its parent has a default plan."""
    if not above or above[-1].path != parent_of(path) or above[-1].default_plan is None:
        return None
    lock_tree(tx, path)
    parent, plan = above[-1], tx.need(PlanRow, above[-1].default_plan)
    row = EnvelopeRow(path, unit=parent.unit, tz=parent.tz, start_day=parent.start_day)
    tx.put(row := row.with_settings(tx.now, plan, plan=plan.name).succeeding(None, tx.now))
    tx.emit(ENVELOPE_SET, path, plain(row.info()))
    return row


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


def place_of_hold(tx: Tx, hold: HoldRow) -> Place:
    if hold.delegation or hold.also:
        place = with_spend(tx, place_of(tx, hold.home, hold.delegation), hold.labels, hold.also)
        if hold.also:
            load_counters(tx, place.binding, hold.granted_at, hold.payer, place.labels)
        return place
    return _lock_place(tx, Place(hold.home, envelopes_down_to(tx, hold.home), (), hold.labels))


def with_spend(tx: Tx, place: Place, labels: Labels, also: tuple[str, ...]) -> Place:
    """The place of a spend with these labels and other envelopes, all locked."""
    others: tuple[Place, ...] = ()
    if also:
        # A batch takes all its locks at once, in sorted order, so trees can't deadlock.
        lock_trees(tx, (place.path, *also))
        tx.load_ahead([key for path in also for key in _envelope_keys(path)])
        others = tuple(Place(path, envelopes_down_to(tx, path), (), labels) for path in also)
    return Place(place.path, place.envelopes, place.delegations, labels, others)


def load_counters(
    tx: Tx, envelopes: list[EnvelopeRow], at: Micros, payer: str, labels: Labels | None
) -> None:
    """In one round trip, for a spend in several trees or for many places at once."""
    limits = ((envelope, each) for envelope in envelopes for each in envelope.ceilings)
    tx.load_ahead([(CounterRow, *x.counter_key(each, at, payer, labels)) for x, each in limits])


def find_hold(tx: Tx, id: str, only_own: bool = False) -> tuple[HoldRow, Place]:
    """`only_own` holds a caller with all rights to the rule that binds an agent's token."""
    hold = tx.get(HoldRow, id)
    if hold is None or hold.copy_of:
        raise NotFound(f"There is no hold {id}. List them with `earmark holds --all`.", name=id)
    place = place_of_hold(tx, hold)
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


def keyless_hold_id(request_id: str) -> str:
    return "h_" + request_id


def hold_under(tx: Tx, path: str, key: str | None) -> tuple[str, HoldRow | None]:
    """The id that a request's hold has, and that hold if it exists already."""
    if key is None:
        id = keyless_hold_id(tx.request_id)
        return id, tx.get(HoldRow, id) if tx.resent else tx.peek(HoldRow, id)
    id = keyed_hold_id(tx.ledger_id, path, key)
    return id, tx.get(HoldRow, id)
