"""`@once`, and the client that `earmark.once` uses."""

import inspect
import os
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, ParamSpec, Protocol, TypeAlias, TypedDict, TypeVar, Unpack

from earmark._client.act_plans import plan_act
from earmark._client.act_runner import ActRunner
from earmark._client.claims import ClaimHandle
from earmark._client.flows import Flow
from earmark._client.templates import bind, filler
from earmark._client.twins import Acting, async_driver
from earmark._results.shared import Fact, Record
from earmark._values.amounts import Amount
from earmark._values.times import Duration
from earmark._wire.arguments import Exceptions, parse_function
from earmark.errors import Invalid

P = ParamSpec("P")
T = TypeVar("T")

Given: TypeAlias = T | Callable[..., T]
"""A value, or a function of the call's arguments. Text is a template."""


class Options(TypedDict, total=False):
    claim: Given[str | ClaimHandle | None]
    unchanged: Given[Iterable[Record | Fact]]
    spend: Given[tuple[Given[str], Given[Amount]] | None]
    rate: Given[str | tuple[Given[str], Given[Amount]] | None]
    lease: Given[Duration]
    wait: Given[Duration]
    verify: Callable[[Any], Any] | None
    idempotent: Given[Duration | None]
    release_on: Given[Exceptions]


class Decorator(Protocol):
    def __call__(self, function: Callable[P, T], /) -> Callable[P, T]: ...


class ClientSource(Protocol):
    def at_hand(self) -> Acting | None: ...

    def get(self) -> Acting:
        """May block."""


def decorator(source: ClientSource, key: Given[str], options: Options) -> Decorator:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"once() got an unexpected keyword argument {min(unknown)!r}")
    given: dict[str, Any] = {"key": key, **options}
    verify = given.pop("verify", None)

    def decorate(function: Any) -> Any:
        if not callable(function):
            raise Invalid('once needs a key: @once("send:{ticket}").', field="key")
        parse_function(function, "fn")
        signature, is_async = inspect.signature(function), inspect.iscoroutinefunction(function)
        fillers = {name: filler(option, name, signature) for name, option in given.items()}

        def flow(em: Acting, positional: tuple[Any, ...], keywords: dict[str, Any]) -> Flow[Any]:
            arguments = bind(signature, positional, keywords)
            filled = {name: fill(arguments) for name, fill in fillers.items()}
            plan = plan_act(
                fn=lambda act: function(*positional, **keywords), verify=verify, **filled
            )
            plan.annotated, plan.arguments = function, arguments.by_name
            return ActRunner(em._link, em._actor, plan, is_async=is_async).flow()

        @wraps(function)
        def blocking(*positional: Any, **keywords: Any) -> Any:
            em = source.get()
            return em._link.run(flow(em, positional, keywords))

        @wraps(function)
        async def awaited(*positional: Any, **keywords: Any) -> Any:
            import asyncio

            em = source.at_hand() or await asyncio.to_thread(source.get)
            return await async_driver()(em._link, flow(em, positional, keywords))

        return awaited if is_async else blocking

    return decorate


class Bound:
    def __init__(self, client: Acting) -> None:
        self._client = client

    def get(self) -> Acting:
        return self._client

    at_hand = get


class _Default:
    """The client given to `use`, else one for the ledger that the environment names now."""

    def __init__(self) -> None:
        self.chosen: Acting | None = None
        self._connected: tuple[object, Acting] | None = None

    def at_hand(self) -> Acting | None:
        known = self._connected
        return self.chosen or (known[1] if known and known[0] == _settings() else None)

    def get(self) -> Acting:
        from earmark._client.clients import connect

        client = self.at_hand()
        if client is None:  # Threads that race here each connect, and all but one are dropped.
            client = connect()
            self._connected = (_settings(), client)
        return client


def _settings() -> object:
    return [os.environ.get(f"EARMARK_{name}") for name in ("URL", "ACTOR", "TOKEN", "SPOOL")]


_default = _Default()


def use(client: Acting | None) -> None:
    """Choose the client, blocking or async, that `earmark.once` uses. None undoes the choice."""
    if client is not None and not isinstance(client, Acting):
        raise Invalid("use takes a client from earmark.connect, or None.", field="client")
    _default.chosen = client


def once(key: Given[str], **options: Unpack[Options]) -> Decorator:
    """Like `em.once`, for modules that are imported before there is a client.

    Each call uses the client given to `earmark.use`, or else `earmark.connect()`.
    """
    return decorator(_default, key, options)
