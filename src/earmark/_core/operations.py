"""Operations: what can be asked of the ledger, each declared once beside its rule."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal, Self, TypeAlias, TypeVar, get_args, get_origin

from msgspec import Struct
from msgspec.structs import replace

from earmark._core import args
from earmark._core.rows import Key, Locks, TokenRow, Tx
from earmark._core.values.scopes import Action
from earmark._core.values.times import Micros
from earmark.errors import EarmarkError

T = TypeVar("T")
Rule = TypeVar("Rule", bound=Callable[[Any, Tx], Any])

Guard: TypeAlias = Callable[[Any, Tx, TokenRow], None]
"""Raises `Forbidden` unless the token may ask for this."""

Queue: TypeAlias = Literal["main", "slow", "heartbeat", "stop"]
"""Each has a connection of its own, so that none waits behind another.

A slow operation may read a whole history, and runs alone. A heartbeat renews a lease. A stop, such
as a freeze or a revocation, must get through an overload.
"""

SLOW_SECONDS = 600
MAX_PAGE = 1000
MAX_PAGE_OF_VALUES = 50
"""Each of those items may hold a megabyte."""


class Command(Struct, Generic[T], frozen=True, tag_field="op", tag=True):
    """A change to ask for. `T` is its answer. Its hints affect speed, never the outcome.

    One that reports what has happened waits in the spool while the store is down. Spool files hold
    its `tag` and the names of its fields, so those never change.
    """

    operation: ClassVar["Operation"]
    may_be_spooled: ClassVar[bool] = False
    may_guess: ClassVar[bool] = False
    """Whether it is frequent, and its rows small, so that it pays to keep them for a guess."""

    def with_hints(self, last_seen: Callable[[Key], Any]) -> Self:
        """With the hints that its caller left out, if rows that the engine remembers give them."""
        return self

    def likely_locks(self) -> Locks:
        return ()

    def nested_locks(self) -> Locks:
        """The narrowest that may do in place of `likely_locks`, as for `Tx.lock_nested`."""
        return ()

    def own_locks(self) -> Locks:
        """Those that follow from its arguments alone, so that no earlier command replaces them."""
        return ()

    def likely_rows(self, ledger_id: str) -> tuple[Key, ...]:
        return ()

    def actor_locks(self, actor: str) -> Locks:
        """Those that follow from who asks."""
        return ()

    def actor_rows(self, actor: str) -> tuple[Key, ...]:
        return ()

    def prefetch_group(self) -> str | None:
        """Like commands of one actor in the same group tend to need the same standing rows."""
        return None

    def repeats_safely(self) -> bool:
        """Whether a resend is harmless without a stored copy of the first answer."""
        return False

    def must_not_come_late(self) -> bool:
        """Whether it must take no new effect once another try of it has been answered."""
        return not self.may_be_spooled

    def withdrawal(self, request_id: str) -> "Command[Any] | None":
        """What gives back its grant if no answer came, where waiting would not."""
        return None

    def described(self) -> str:
        """For the log, if it has to wait in the spool."""
        return type(self).__name__

    def dated(self, now: Micros) -> Self:
        """As it should wait in the spool."""
        return self

    def without_managing(self) -> Self | None:
        """What an admin delivers from another's spool: no more than an agent may ask, if any."""
        return self

    def after_refusal(self, error: EarmarkError) -> Self | None:
        """What the spool sends in its place: itself if a person must look, or None for nothing."""
        return self


class Query(Struct, Generic[T], frozen=True, tag_field="op", tag=True):
    """A question. Its rule runs on a snapshot, and whatever that writes is thrown away."""

    operation: ClassVar["Operation"]
    follows_journal: ClassVar[bool] = False
    """Then the engine calls `up_to` with how far the journal is complete."""
    is_dry_run: ClassVar[bool] = False
    """Then its writes get a command's follow-ups and checks, so that it is refused alike."""

    def up_to(self, end: int) -> Self:
        return self

    def read_whole(self, read: Callable[[Any], Any]) -> Any:
        """Its whole answer, from a server that may give it in pages."""
        return read(self)


class Listing(Query[T], frozen=True, kw_only=True):
    """A query for a list that can be read in pages. Subclasses have a `limit`."""

    descends: ClassVar[bool] = False

    after: args.Cursor | None = None

    @staticmethod
    def position(item: Any) -> str:
        """Sorts like the list. Passing it as `after` reads on from that item."""
        name: str = item.name
        return name

    def read_whole(self, read: Callable[[Any], Any]) -> Any:
        query: Any = self
        items: list[Any] = []
        wanted, most = query.limit, self.operation.page_size
        while True:
            size = most if wanted is None else min(most, wanted - len(items))
            page = read(replace(query, limit=size))
            items += page.items
            if page.next is None or len(items) == wanted:
                return items
            query = replace(query, after=query.position(items[-1]))


class Page(Struct, Generic[T], frozen=True):
    """Part of a list. Unless `next` is null, pass it as `after` to read on."""

    items: list[T]
    next: str | None


@dataclass(eq=False, kw_only=True)
class Operation:
    kind: Any
    rule: Callable[[Any, Tx], Any]
    route: str | None
    guard: Guard | None
    lists: Action | None
    queue: Queue
    is_grant: bool
    is_rate_limited: bool
    page_size: int

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.rule) or "").partition("\n\n")[0].replace("\n", " ")

    @cached_property
    def answer(self) -> Any:
        """The `T` of the `Command[T]` or `Query[T]` that its class derives from."""
        bases = (b for each in self.kind.__mro__ for b in vars(each).get("__orig_bases__", ()))
        return next(get_args(base)[0] for base in bases if get_origin(base))


OPERATIONS: dict[type, Operation] = {}
"""Those of the modules that are loaded. `earmark._registry` loads them all."""

FOLLOW_UPS: list[Callable[[Tx], None]] = []
"""Each runs after any rule that has written, and brings the rows that depend on it in line."""

WRITE_CHECKS: list[Callable[[Tx, TokenRow], None]] = []
"""Each looks at what any rule has written under a token, and may still refuse."""


def operation(
    route: str | None,
    *,
    guard: Guard | None = None,
    lists: Action | None = None,
    queue: Queue = "main",
    grant: bool = False,
    rate_limited: bool = True,
    page_size: int = MAX_PAGE,
) -> Callable[[Rule], Rule]:
    """Declare a rule as the one that answers its first parameter's class.

    That class's fields are the arguments, and the rule's docstring is the text in OpenAPI.

    Args:
        route: Its name under `/v1/`. None keeps it from HTTP.
        guard: What a token needs. With neither this nor `lists`, it is for admins alone.
        lists: For a list: a token gets the part whose names it may use for this action.
        queue: Where it waits for its turn.
        grant: It needn't run once its caller has gone, and its rule calls `refuse_if_used_up`.
        rate_limited: False if it records what has happened, or keeps or ends what was granted.
        page_size: The most items that one page of a list may have.
    """

    def declare(rule: Rule) -> Rule:
        kind = next(iter(rule.__annotations__.values()))
        kind = rule.__globals__[kind] if isinstance(kind, str) else kind
        kind.operation = OPERATIONS[kind] = Operation(
            kind=kind,
            rule=rule,
            route=route,
            guard=guard,
            lists=lists,
            queue=queue,
            is_grant=grant,
            is_rate_limited=rate_limited and queue in ("main", "slow"),
            page_size=page_size,
        )
        return rule

    return declare
