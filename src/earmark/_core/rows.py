"""What rules are made of: rows, lookups, commands, and the transaction they run on."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from operator import attrgetter
from typing import Any, ClassVar, Generic, Protocol, TypeAlias, TypeVar, cast

from msgspec import Struct, defstruct

from earmark._core.events import EventKind
from earmark._core.values.scopes import Scope, scope_of
from earmark._core.values.times import Micros
from earmark.errors import KeyConflict, Unavailable

T = TypeVar("T")
R = TypeVar("R", bound="Row")

Key: TypeAlias = tuple[Any, ...]
"""A row's class, followed by the values of its key columns."""

Locks: TypeAlias = tuple[tuple[str, bool], ...]
"""Lock names, each with whether it is exclusive."""

Step: TypeAlias = tuple[str, str]
"""A piece of housekeeping, and the tree that it is done in."""

LEDGER_LOCK = ""
"""Every batch shares this lock, so whoever takes it exclusively has waited for all of them."""

ANY_MARGIN = 10**40
"""For an estimate whose figures decide nothing."""


def merged_locks(needs: Iterable[Locks]) -> dict[str, bool]:
    """Each name once, and exclusive if any of them needs it so."""
    locks: dict[str, bool] = {}
    for needed in needs:
        for name, exclusive in needed:
            locks[name] = exclusive or locks.get(name, False)
    return locks


class Columns(Struct, frozen=True, array_like=True):
    """A row of a table or of a lookup's result. Fields are named like the columns."""


class Row(Columns, frozen=True):
    """The engine may remember a row, so a dict in it is never changed, and callers get a copy."""

    table: ClassVar[str]
    key_columns: ClassVar[tuple[str, ...]]
    standing: ClassVar[bool] = False
    """Whether many commands in a row read the same one, which makes it worth loading ahead."""
    added_columns: ClassVar[tuple[str, ...]] = ()
    """The amounts that `Tx.add` adds. They follow the key, and every other field is an amount."""

    key_of: ClassVar[Callable[["Row"], Key]]

    def __init_subclass__(cls) -> None:
        cls.key_of = attrgetter("__class__", *cls.key_columns)

    def dependents(self) -> Sequence[Key]:
        """The rows that change with it, which are worth loading with it."""
        return ()


class Entry(Columns, frozen=True, gc=False):
    """A journal event as it is written. `ref` is the id of what it is about, if that has one."""

    at: Micros
    actor: str
    host: str
    pid: int
    kind: str
    subject: str
    ref: str | None
    data: dict[str, Any]
    about: str | None
    """A second name whose story it belongs to, such as the ticket that an effect has claimed."""


class Caller(Struct, frozen=True, gc=False, omit_defaults=True):
    actor: str
    host: str
    pid: int
    token: str | None = None
    """Its digest. Without one the caller is connected directly, and has all rights."""


SIGN_IN = "sign-in"
"""The actor in whose name a server makes the token of a person who has signed in."""


class TokenRow(Row, frozen=True):
    table = "tokens"
    key_columns = ("id",)
    standing = True

    id: str
    digest: str
    actor: str
    allow: tuple[str, ...]
    note: str | None
    ancestors: tuple[str, ...]
    """The tokens that it was minted from, outermost first. It dies with any of them."""
    delegations: tuple[str, ...]
    """A minted token spends only in these, and not in a later one of the same name."""
    created_by: str
    created_at: Micros
    expires_at: Micros | None
    revoked_at: Micros | None = None

    @property
    def scope(self) -> Scope:
        return scope_of(self.allow)

    @property
    def party(self) -> str:
        """The id of the outermost token. Those minted from it share its limits."""
        return (*self.ancestors, self.id)[0]

    @property
    def is_from_sign_in(self) -> bool:
        return self.created_by == SIGN_IN and not self.ancestors

    def may_take_room_in(self, path: str, delegations: tuple[str, ...]) -> bool:
        if not self.ancestors or self.scope.allows("manage", path):
            return True
        return not set(self.delegations).isdisjoint(delegations)


class Lookup(Struct, Generic[T], frozen=True):
    """A named SQL query. Its fields are the parameters."""

    sql_name: ClassVar[str]
    returns: ClassVar[type[Columns]]


class TableRows(Lookup[Any], frozen=True):
    """A whole table, or the rows whose `column` has `name` or a name below it."""

    column: ClassVar[str]

    name: str | None = None


@cache
def rows_of(row: type[Row], column: str = "") -> type[TableRows]:
    known = {"returns": row, "column": column}
    return cast(type[TableRows], defstruct(row.table, [], bases=(TableRows,), namespace=known))


class Scan(Lookup[R], frozen=True):
    """A lookup of whole rows, which also sees what this batch has changed."""

    limit: ClassVar[int | None] = None
    standing: ClassVar[bool] = True
    sees_new_rows: ClassVar[bool] = True
    """False where no write of the same batch can make a row match, which saves the search."""
    mostly_empty: ClassVar[bool] = False
    """Then a store that loads ahead asks only whether there are rows, which costs far less."""

    def matches(self, row: R, now: Micros) -> bool:
        raise NotImplementedError


class Durability(Struct, frozen=True):
    settings: str
    faults: list[str]
    unknowns: list[str] = []
    """Settings that are safe only on storage that the store can't show."""


class Tx(Protocol):
    """A rule's view of the ledger. Its writes stand only if the rule returns."""

    now: Micros
    ledger_id: str
    caller: Caller
    token_id: str | None
    token: TokenRow | None
    """The caller's, unless the caller has all rights."""
    request_id: str
    resent: bool
    is_used_up: bool
    """A server has answered a resend of this request, so it may only repeat what it has done."""
    about: str | None
    """Goes on every event that is emitted from now on."""
    events: list[Entry]
    """Those that this rule has emitted."""
    written: dict[Key, Row | None]
    """What this rule has put or deleted."""
    steps: dict[Step, Any]
    """Those that it must not take twice, with their results."""
    is_snapshot: bool
    """It belongs to a query, so nothing that it writes reaches the store."""

    def get(self, kind: type[R], *key: object) -> R | None: ...

    def peek(self, kind: type[R], *key: object) -> R | None:
        """The row, if this batch has it at hand. Putting one that it hasn't is an insert."""

    def need(self, kind: type[R], *key: object) -> R:
        """A row that another row refers to."""

    def estimate(self, kind: type[R], key: Key, margin_of: Callable[[R], int]) -> R | None:
        """The row, with added columns that may be off, so that others' additions spoil no guess.

        `margin_of` says how far they may be off in all without changing what the rule decides.
        """

    def need_exact(self) -> None:
        """The rule goes on to use the figures of its estimates."""

    def stored(self, kind: type[R], *key: object) -> R | None:
        """The row as it was before this rule."""

    def existing(self, keys: Sequence[Key]) -> list[Any]:
        """Those of the rows that exist, in the order asked for."""

    def load_ahead(self, keys: Iterable[Key]) -> None:
        """In one round trip, for rows that the rule will ask for one by one."""

    def scan(self, scan: Scan[R]) -> list[R]: ...

    def was_cut_short(self, scan: Scan[Any]) -> bool:
        """Whether the store may hold more rows than the scan's limit let through."""

    def unseen(self, kind: type[R]) -> Iterator[tuple[R | None, R | None]]:
        """Rows that a query's chores changed, before and after. `stream` doesn't show that."""

    def has_run(self, once: Step) -> bool:
        """Whether this batch has done the chore that a `RunFirst` named so."""

    def stream(self, lookup: Lookup[T]) -> Iterator[T]:
        """Rows from the store, which lacks only this rule's changes and standing rows'."""

    def put(self, row: Row) -> None: ...

    def add(self, row: Row) -> None:
        """Add its amounts to those of the stored row, which no rule of this batch may read."""

    def delete(self, row: Row) -> None: ...

    def changed(self, kind: type[R]) -> list[tuple[R | None, R | None]]:
        """The rows that this rule has written, as they were and as they are."""

    def emit(
        self,
        kind: EventKind,
        subject: str,
        data: dict[str, Any],
        ref: str | None = None,
        caller: Caller | None = None,
    ) -> None: ...

    def lock(self, *names: str, exclusive: bool = True) -> None:
        """Require locks. If the batch lacks one, the batch starts again with them."""

    def lock_nested(self, *chains: Locks) -> None:
        """Require locks that each lie within the one before. To own one is to own those after it.

        The next command of the same prefetch group starts with them.
        """

    def owns(self, name: str) -> bool:
        """Whether the batch holds this lock exclusively."""

    def durability(self) -> "Durability":
        """How the store is set up, as far as a crash is concerned."""

    def seal(self, secret: str, label: str) -> str:
        """Encrypt, under a key from outside the ledger. It opens only with the same label."""

    def unseal(self, sealed: str, label: str) -> str: ...


def fields_set(row: Row, *names: str) -> dict[str, Any]:
    """For a journal event. An empty note is kept, or `audit` would find it missing."""
    return {name: v for name in names if (v := getattr(row, name)) is not None and v != {}}


def new_id(tx: Tx, kind: type[Row], prefix: str) -> str:
    """Callers choose request ids, and one that comes again must not overwrite a row."""
    if tx.peek(kind, prefix + tx.request_id):
        raise reused_request()
    return prefix + tx.request_id


def reused_request() -> KeyConflict:
    return KeyConflict("That request's id was used before. Send a new one.")


class UsedUp(KeyConflict):
    """Nobody may be waiting for this try, so its grant might never be given back."""


def refuse_if_used_up(tx: Tx) -> None:
    """For a rule that repeats safely, where it finds that its grant would be a new one."""
    if tx.is_used_up:
        raise UsedUp("This request was answered before, and takes no new effect. Give it a new id.")


class RunFirst(Exception):
    """Housekeeping comes first. It stands even if the command, decided afresh, is refused.

    A chore may raise it too. What a query does first is seen by that query alone.
    """

    def __init__(self, chore: partial[Any], once: Step | None = None) -> None:
        self.chore, self.once = chore, once
        """Names a chore that is asked for once in a batch, and so needn't put the command off."""


class NextBatch(Exception):
    """More housekeeping is due than fits one batch. Decide this command in the next."""


class Damaged(Unavailable):
    """A row holds something that earmark never writes."""


def damaged(table: str, cause: object) -> Damaged:
    return Damaged(
        f"A row of {table} can't be read ({cause}). Was the ledger edited by hand? "
        "Undo that, or restore a backup."
    )
