"""What rules are made of: rows, lookups, commands, and the transaction they run on."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from operator import attrgetter
from typing import Any, ClassVar, Generic, Protocol, TypeAlias, TypeVar, cast

from msgspec import Struct, defstruct

from earmark._values.times import Micros
from earmark.errors import KeyConflict, Unavailable

T = TypeVar("T")
R = TypeVar("R", bound="Row")

Key: TypeAlias = tuple[Any, ...]
"""A row's class, followed by the values of its key columns."""

Locks: TypeAlias = tuple[tuple[str, bool], ...]
"""Lock names, each with whether it is exclusive."""

LEDGER_LOCK = ""
"""Every batch shares this lock, so whoever takes it exclusively has waited for all of them."""


class Columns(Struct, frozen=True, array_like=True):
    """A row of a table or of a lookup's result. Fields are named like the columns."""


class Row(Columns, frozen=True):
    table: ClassVar[str]
    key_columns: ClassVar[tuple[str, ...]]
    standing: ClassVar[bool] = False
    """Whether many commands in a row read the same one, which makes it worth loading ahead."""

    key_of: ClassVar[Callable[["Row"], Key]]

    def __init_subclass__(cls) -> None:
        cls.key_of = attrgetter("__class__", *cls.key_columns)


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


class Command(Struct, Generic[T], frozen=True, tag_field="op", tag=True):
    """A change to ask for. `T` is its answer. The hints here affect speed, never the outcome."""

    def likely_locks(self) -> Locks:
        return ()

    def own_locks(self) -> Locks:
        """Those that follow from its arguments alone, so that no habit replaces them."""
        return ()

    def likely_rows(self, ledger_id: str) -> tuple[Key, ...]:
        return ()

    def habit(self) -> str | None:
        """Like commands of one actor with the same habit tend to need the same standing rows."""
        return None

    def repeats_safely(self) -> bool:
        """Whether a resend is harmless without a stored copy of the first answer."""
        return False


class Query(Struct, Generic[T], frozen=True, tag_field="op", tag=True):
    """A question. Its rule runs on a snapshot, and whatever that writes is thrown away."""


class Listing(Query[T], frozen=True, kw_only=True):
    """A query for a list that can be read in pages. Subclasses have a `limit`."""

    descends: ClassVar[bool] = False

    after: str | None = None

    @staticmethod
    def position(item: Any) -> str:
        """Sorts like the list. Passing it as `after` reads on from that item."""
        name: str = item.name
        return name


class Durability(Struct, frozen=True):
    settings: str
    faults: list[str]


class Tx(Protocol):
    """A rule's view of the ledger. Its writes stand only if the rule returns."""

    now: Micros
    ledger_id: str
    caller: Caller
    token_id: str | None
    request_id: str
    resent: bool
    about: str | None
    """Goes on every event that is emitted from now on."""
    events: list[Entry]
    """Those that this rule has emitted."""

    def get(self, kind: type[R], *key: object) -> R | None: ...

    def peek(self, kind: type[R], *key: object) -> R | None:
        """The row, if this batch has it at hand. Putting one that it hasn't is an insert."""

    def need(self, kind: type[R], *key: object) -> R:
        """A row that another row refers to."""

    def existing(self, keys: Sequence[Key]) -> list[Any]:
        """Those of the rows that exist, in the order asked for."""

    def scan(self, scan: Scan[R]) -> list[R]: ...

    def was_cut_short(self, scan: Scan[Any]) -> bool:
        """Whether the store may hold more rows than the scan's limit let through."""

    def stream(self, lookup: Lookup[T]) -> Iterator[T]:
        """Rows from the store, which lacks only this rule's changes and standing rows'."""

    def put(self, row: Row) -> None: ...

    def delete(self, row: Row) -> None: ...

    def emit(
        self,
        kind: str,
        subject: str,
        data: dict[str, Any],
        ref: str | None = None,
        caller: Caller | None = None,
    ) -> None: ...

    def lock(self, name: str, *, exclusive: bool = True) -> None:
        """Require a lock. If the batch lacks it, the batch starts again with it."""

    def owns(self, name: str) -> bool:
        """Whether the batch holds this lock exclusively."""

    def expect_locks(self, locks: Locks) -> None:
        """Hint at the locks for later commands of the same habit."""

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


class RunFirst(Exception):
    """Housekeeping comes first. It stands even if the command, decided afresh, is refused."""

    def __init__(self, chore: Callable[[Tx], object]) -> None:
        self.chore = chore


class NextBatch(Exception):
    """More housekeeping is due than fits one batch. Decide this command in the next."""


class Damaged(Unavailable):
    """A row holds something that earmark never writes."""


def damaged(table: str, cause: object) -> Damaged:
    return Damaged(
        f"A row of {table} can't be read ({cause}). Was the ledger edited by hand? "
        "Undo that, or restore a backup."
    )
