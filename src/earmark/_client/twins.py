"""Turns one flow into a blocking method and an async one, each with the flow's signature."""

from collections.abc import Callable, Coroutine, Generator
from functools import cache, partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from msgspec.structs import replace

from earmark._client.flows import Flow
from earmark._client.link import Link
from earmark._client.patience import Patience, obstacle_in
from earmark._engine.jobs import Job
from earmark._rules.base import Command, Query
from earmark._rules.budgets.settling import Book
from earmark.errors import Forbidden, Refused, Unavailable

P = ParamSpec("P")
T = TypeVar("T")


class Acting:
    """Anything that calls the ledger in an actor's name."""

    def __init__(self, link: Link, actor: str) -> None:
        self._link, self._actor = link, actor

    def _send(self, command: Command[T]) -> Flow[T]:
        try:
            answer: T = yield Job(command, self._link.caller(self._actor))
        except Refused as refusal:
            self._tally(refusal)
            raise
        return answer

    def _send_patiently(self, command: Command[T], wait: int) -> Flow[T]:
        """Ask again while another holds the room or the claim."""
        patience = self._patience(wait)
        while True:
            try:
                answer: T = yield Job(command, self._link.caller(self._actor))
                return answer
            except Refused as refusal:
                obstacle = obstacle_in(refusal)
                if obstacle is None or obstacle[0] not in ("room", "claim") or patience.is_spent:
                    self._tally(refusal)
                    raise
            yield from patience.pause(obstacle)

    def _ask(self, query: Query[T]) -> Flow[T]:
        answer: T = yield partial(self._link.query, query, self._actor)
        return answer

    def _patience(self, wait: int) -> Patience:
        return Patience(self._link.engine.tallies, self._actor, wait)

    def _tally(self, refusal: Refused) -> None:
        if obstacle := obstacle_in(refusal):
            self._link.engine.tallies.refused(self._actor, *obstacle)

    def _record(self, command: Command[T]) -> Flow[T | None]:
        """Send news that must not be lost. None if it waits on disk for the store to return."""
        job = Job(command, self._link.caller(self._actor))
        now = self._link.engine.store_time()
        try:
            answer: T = yield job
        except (Unavailable, Forbidden) as cause:
            if isinstance(cause, Forbidden) and not cause.bad_token:
                raise
            kept: object = command
            if isinstance(kept, Book) and kept.at is None:
                kept = replace(kept, at=now)
            yield partial(self._link.spool.keep, job, kept, cause)
            if isinstance(cause, Forbidden):
                cause.add_note("earmark: this is kept on disk, for your next token to deliver.")
                raise
            return None
        return answer


A = TypeVar("A", bound=Acting)


class Part(Generic[A]):
    """A group of calls, such as `em.holds`, in the name of the client that it is reached from."""

    def __init__(self, kind: type[A]) -> None:
        self._kind, self.__doc__ = kind, kind.__doc__

    @overload
    def __get__(self, client: Acting, owner: Any) -> A: ...
    @overload
    def __get__(self, client: None, owner: Any) -> Self: ...
    def __get__(self, client: Acting | None, owner: Any) -> Any:
        return self if client is None else self._kind(client._link, client._actor)


class Blocking:
    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _install(cls, lambda each: each.as_blocking())


class Awaiting:
    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _install(cls, lambda each: each.as_async())


class Entering(Coroutine[Any, Any, T]):
    """Await it, or hand it straight to `async with`."""

    __slots__ = ("_coroutine", "_entered")
    _entered: Any

    def __init__(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self._coroutine = coroutine

    def __await__(self) -> Generator[Any, None, T]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *thrown: Any) -> Any:
        return self._coroutine.throw(*thrown)

    def close(self) -> None:
        self._coroutine.close()

    async def __aenter__(self) -> T:
        scope: Any = await self._coroutine
        self._entered = scope
        result: T = await scope.__aenter__()
        return result

    async def __aexit__(self, *outcome: Any) -> None:
        await self._entered.__aexit__(*outcome)


class _Twin(Generic[P, T]):
    def __init__(self, flow: Callable[Concatenate[Any, P], Flow[T]]) -> None:
        self._flow = flow
        # help() and inspect should show what the caller gets.
        returns = flow.__annotations__["return"]
        flow.__annotations__["return"] = returns.removeprefix("Flow[").removesuffix("]")

    def as_blocking(self) -> Callable[..., Any]:
        flow = self._flow

        @wraps(flow)
        def method(self: Acting, /, *args: Any, **kwargs: Any) -> Any:
            return self._link.run(flow(self, *args, **kwargs))

        return method

    def as_async(self) -> Callable[..., Any]:
        flow = self._flow

        @wraps(flow)
        async def method(self: Acting, /, *args: Any, **kwargs: Any) -> Any:
            return await async_driver()(self._link, flow(self, *args, **kwargs))

        return method


class operation(_Twin[P, T]):
    """Marks a flow as a public method of both clients."""

    @overload
    def __get__(self, instance: Blocking, owner: Any) -> Callable[P, T]: ...
    @overload
    def __get__(self, instance: Awaiting, owner: Any) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def __get__(self, instance: None, owner: Any) -> Self: ...
    def __get__(self, instance: Any, owner: Any) -> Any:
        return self  # Subclasses of Blocking and Awaiting get real functions in its place.


class scoped_operation(_Twin[P, T]):
    """An `operation` whose result is a context manager."""

    @overload
    def __get__(self, instance: Blocking, owner: Any) -> Callable[P, T]: ...
    @overload
    def __get__(self, instance: Awaiting, owner: Any) -> Callable[P, Entering[T]]: ...
    @overload
    def __get__(self, instance: None, owner: Any) -> Self: ...
    def __get__(self, instance: Any, owner: Any) -> Any:
        return self

    def as_async(self) -> Callable[..., Any]:
        flow = self._flow

        @wraps(flow)
        def method(self: Acting, /, *args: Any, **kwargs: Any) -> Any:
            return Entering(async_driver()(self._link, flow(self, *args, **kwargs)))

        return method


def _install(cls: type, make: Callable[[_Twin[Any, Any]], object]) -> None:
    for name in dir(cls):
        if isinstance(member := getattr(cls, name, None), _Twin):
            setattr(cls, name, make(member))


@cache
def async_driver() -> Callable[[Link, Flow[Any]], Coroutine[Any, Any, Any]]:
    from earmark._client.async_driver import run  # Blocking programs needn't load asyncio.

    return run
