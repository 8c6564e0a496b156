"""What the adapters for agent frameworks share: tools that cost money, run once, or delegate."""

import inspect
import secrets
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import AsyncExitStack
from functools import partial, wraps
from typing import Any, ClassVar, TypeAlias, TypedDict, TypeVar

from earmark._client.acts import current
from earmark._client.clients import AsyncClient, Client
from earmark._client.once import Decorator, Given
from earmark._client.templates import bind, filler
from earmark._values.amounts import Amount, parse_amount
from earmark._values.times import Duration, parse_duration
from earmark._wire.arguments import Exceptions, parse_exceptions, parse_function
from earmark.adapters._driving import answer, enter, finish
from earmark.adapters._views import async_view, blocking_view
from earmark.adapters.meter import meter
from earmark.adapters.meter._accounts import metering, parse_account
from earmark.errors import Duplicate, Invalid, Refused

Sdk = TypeVar("Sdk")
Tool: TypeAlias = Callable[..., Any]
Run: TypeAlias = Callable[[], Awaitable[Any]]
Layer: TypeAlias = Callable[[Run, tuple[Any, ...], dict[str, Any]], Coroutine[Any, Any, Any]]
"""Stands around one call of a tool, and is given the call and its arguments."""


class MeterOptions(TypedDict, total=False):
    prices: Mapping[str, Mapping[str, Amount]] | None
    default_output_limit: int
    shrink_to: int | None
    unseen_input_tokens: int | None
    allowance: Amount | None
    rate: str | None
    rate_wait: Duration


class AgentBudget:
    _pauses: ClassVar[tuple[type[BaseException], ...]] = ()
    """The framework's errors that stop a tool in order to run it again from the top."""

    def __init__(
        self,
        em: Client | AsyncClient,
        envelope: str,
        *,
        labels: Mapping[str, str] | None = None,
        wait: Duration = 0,
    ) -> None:
        self._account = parse_account(em, envelope, labels, wait)

    def tool(
        self,
        *,
        price: Given[Amount] | None = None,
        once: Given[str] | None = None,
        delegate: Given[Amount] | None = None,
        ttl: Duration = "1h",
        release_on: Exceptions = (),
    ) -> Decorator:
        """Put this on a function, under the framework's own decorator for tools.

        Each run reserves `price` and then commits it. `once` is a key, as for `em.once`. With
        `delegate`, all that the run spends, such as a sub-agent's calls, comes from a sub-envelope
        of that amount, which is open for at most `ttl`. Each of the three may be a template or a
        function of the arguments. `release_on` names the errors that prove that nothing happened.

        A refusal or a doubt, from here or from inside the function, reaches the model as text.
        """
        parse_duration(ttl, "ttl")
        proofs = (*parse_exceptions(release_on), *self._pauses)

        def decorate(function: Any) -> Any:
            _require_plain(function)
            is_async = inspect.iscoroutinefunction(function)
            em = (async_view if is_async else blocking_view)(self._account.em)
            if once is not None:
                function = self._once(em, function, once, price, proofs)
            elif price is not None:
                function = self._priced(em, function, price, proofs)
            if delegate is not None:
                function = self._delegating(em, function, delegate, ttl)
            return _around(function, self._tell_refusals)

        return decorate

    def _metered(self, client: Sdk, options: MeterOptions) -> Sdk:
        own = self._account
        return meter(client, own.em, own.envelope, labels=own.labels, wait=own.wait, **options)

    def _tell(self, text: str) -> object:
        """What a tool returns, or raises, for the model to read `text`."""
        return text

    async def _tell_refusals(self, run: Run, *arguments: object) -> Any:
        try:
            return await run()
        except (Refused, Duplicate) as refusal:
            return self._tell(str(refusal))

    def _priced(
        self, em: Client | AsyncClient, function: Tool, price: Given[Amount], proofs: Exceptions
    ) -> Tool:
        price_of = _amount_of(price, "price", function)

        async def pay(run: Run, positional: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            account, amount = self._account.here(), price_of(positional, keywords)
            asked = em.reserve(
                account.envelope,
                amount,
                wait=account.wait,
                release_on=proofs,
                on_expire="doubt",
                kind="tool",
                labels={"tool": function.__name__} | account.labels,
            )
            async with AsyncExitStack() as block:
                hold = await enter(block, asked)
                result = await run()
                await answer(hold.commit(amount))
            return result

        return _around(function, pay)

    def _once(
        self,
        em: Client | AsyncClient,
        function: Tool,
        key: Given[str],
        price: Given[Amount] | None,
        proofs: Exceptions,
    ) -> Tool:
        if price is None:
            return em.once(key, release_on=proofs)(function)
        _amount_of(price, "price", function)

        async def pay(run: Run, *arguments: object) -> Any:
            result, hold = await run(), current().hold
            if hold.state == "held":  # The function may have committed the real cost.
                await answer(hold.commit(hold.requested))
            return result

        spend = (lambda: self._account.here().envelope, price)
        return em.once(key, spend=spend, release_on=proofs)(_around(function, pay))

    def _delegating(
        self, em: Client | AsyncClient, function: Tool, amount: Given[Amount], ttl: Duration
    ) -> Tool:
        amount_of = _amount_of(amount, "delegate", function)

        async def within(run: Run, positional: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            name = f"{function.__name__}-{secrets.token_hex(4)}"  # Runs may overlap.
            envelope = self._account.here().envelope
            asked = em.delegate(envelope, name, amount_of(positional, keywords), ttl=ttl)
            async with AsyncExitStack() as block:
                with metering((await enter(block, asked)).path):
                    return await run()

        return _around(function, within)


def _require_plain(function: object) -> None:
    if not inspect.isroutine(function):
        raise Invalid(
            f"budget.tool goes on a function, not on a {type(function).__name__}. Put it under "
            "the framework's own decorator.",
            field="function",
        )
    parse_function(function, "function")


def _amount_of(
    given: Given[Amount], field: str, function: Tool
) -> Callable[[tuple[Any, ...], dict[str, Any]], Amount]:
    """Raises now for an amount that no call could use."""
    if not callable(given) and "{" not in str(given):
        parse_amount(given, field)
    signature = inspect.signature(function)
    fill = filler(given, field, signature)
    return lambda positional, keywords: fill(bind(signature, positional, keywords))


def _around(function: Tool, layer: Layer) -> Tool:
    """Frameworks read the signature, the docstring and whether it is async, so all are kept."""

    async def call(positional: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return await answer(function(*positional, **keywords))

    @wraps(function)
    async def awaited(*positional: Any, **keywords: Any) -> Any:
        return await layer(partial(call, positional, keywords), positional, keywords)

    @wraps(function)
    def blocking(*positional: Any, **keywords: Any) -> Any:
        return finish(awaited(*positional, **keywords))

    return awaited if inspect.iscoroutinefunction(function) else blocking
