"""One attempt at a model call, from its hold to its settlement."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager, suppress
from decimal import Decimal

from earmark._client.handles import AsyncHold, Hold
from earmark._values.amounts import parse_amount, to_decimal
from earmark._values.names import root_of
from earmark.adapters._driving import answer, enter
from earmark.adapters._views import blocking_view
from earmark.adapters.meter._accounts import Account
from earmark.adapters.meter._calls import ModelCall, read_call
from earmark.adapters.meter._prices import parse_prices
from earmark.adapters.meter._rejections import pause_seconds, was_never_sent, was_rejected
from earmark.adapters.meter._replies import ReplyReader
from earmark.adapters.meter._routes import Api
from earmark.adapters.meter._tariffs import Tariff
from earmark.adapters.meter._terms import Terms
from earmark.errors import EarmarkError, Invalid, NotDone

KIND = "model"
_log = logging.getLogger("earmark")


class Meter:
    """Admits calls to one ledger, for any number of accounts, threads and tasks."""

    def __init__(self, terms: Terms, prices: object = None) -> None:
        self._terms, self._own_prices = terms, parse_prices(prices)
        self._units_by_root: dict[str, str] = {}

    async def admit(self, account: Account, api: Api, url: str, body: bytes) -> "Attempt":
        """If this raises, nothing is held and nothing may be sent."""
        terms = self._terms
        call = read_call(api, url, body, terms.default_output_limit)
        attempt = await self._reserve(account, call)
        if terms.rate is not None:
            try:  # The turn comes last, or calls that waited for room would leave in a burst.
                await answer(account.em.throttle(terms.rate, wait=terms.rate_wait))
            except BaseException:
                await attempt.release()
                raise
        return attempt

    async def _reserve(self, account: Account, call: ModelCall) -> "Attempt":
        em, root, limit = account.em, root_of(account.envelope), call.output_limit
        unit = self._units_by_root.get(root) or (await answer(em.status(account.envelope))).unit
        tariff = Tariff(call, unit, self._own_prices)
        worst = tariff.worst_case(self._terms)
        hold = await answer(
            em.reserve(
                account.envelope,
                to_decimal(worst.at(limit)),
                at_least=to_decimal(worst.at(self._lowest_limit(call))),
                wait=account.wait,
                on_expire="doubt",  # If this process dies, the provider still bills the call.
                kind=KIND,
                labels={"model": call.model} | account.labels,
            )
        )
        if (granted := parse_amount(hold.amount)) < worst.at(limit):
            limit = worst.output_within(granted)
        attempt = Attempt(account, self._terms.rate, hold, tariff, call, call.body(limit))
        if hold.unit != unit:
            self._units_by_root.pop(root, None)
            await attempt.release()
            raise Invalid(f"The unit of {root} has just changed. Call again.", field="envelope")
        self._units_by_root[root] = unit  # A tree's unit is fixed by its first hold.
        return attempt

    def _lowest_limit(self, call: ModelCall) -> int:
        if self._terms.shrink_to is None:
            return call.output_limit
        # Anthropic rejects a limit that leaves nothing after the thinking budget.
        lowest = max(call.thinking_budget + self._terms.shrink_to, call.api.lowest_limit)
        return min(lowest, call.output_limit)


class Attempt:
    """Send `body`, and report what happens. The first report that settles the hold counts."""

    def __init__(
        self,
        account: Account,
        rate: str | None,
        hold: Hold | AsyncHold,
        tariff: Tariff,
        call: ModelCall,
        body: bytes,
    ) -> None:
        self._em, self._rate, self._hold, self._tariff = account.em, rate, hold, tariff
        self._unsettled = threading.Lock()
        self.body, self.streams, self.reader = body, call.streams, ReplyReader(call)

    async def failed(self, error: BaseException) -> None:
        """Sending raised, and there is no reply."""
        await (self.release() if was_never_sent(error) else self.settle())

    async def got_error(self, status: int, headers: Mapping[str, str]) -> None:
        await (self.release() if was_rejected(status) else self.settle())
        if self._rate is not None and (seconds := pause_seconds(status, headers)):
            with self._logging_failure("pause the rate limit"):
                await answer(self._em.rates.back_off(self._rate, max(seconds, 0.001)))

    async def passing(self, chunk: bytes) -> bytes:
        """Settles before the last event goes on, as the caller may never read past it."""
        events = self.reader.feed(chunk)
        if self.reader.is_over:
            await self.settle()
        return events

    async def settle(self) -> None:
        """Commit what the reader has found, or else the hold as an estimate."""
        if self._take_settling():
            with self._logging_failure("commit"):
                await answer(self._hold.commit(self._spent()))

    async def release(self) -> None:
        if self._take_settling():
            # Unlike `release`, the end of a block is kept on disk if the store is down.
            with self._logging_failure("release"), suppress(NotDone):
                async with AsyncExitStack() as block:
                    await enter(block, self._hold)
                    raise NotDone

    def abandon(self) -> None:
        """`settle`, for a stream that is collected or still open when the program ends."""

        def commit() -> None:
            with self._logging_failure("commit"):
                blocking_view(self._em).commit(self._hold.id, self._spent())

        if self._take_settling():
            if threading.main_thread().is_alive():
                # The collector may have stopped this thread inside the ledger's own locks.
                threading.Thread(target=commit, name="earmark-meter", daemon=False).start()
            else:
                commit()

    def _take_settling(self) -> bool:
        return self._unsettled.acquire(blocking=False)

    def _spent(self) -> Decimal | None:
        cost = self._tariff.cost(self.reader.reply)
        amount = to_decimal(cost.amount)
        is_known = cost.is_whole and self.reader.is_final
        return amount if is_known or amount > self._hold.amount else None

    @contextmanager
    def _logging_failure(self, action: str) -> Iterator[None]:
        """The caller has paid for the reply, and gets it whatever the ledger says."""
        try:
            yield
        except EarmarkError as error:
            _log.warning("Could not %s for hold %s. %s", action, self._hold.id, error)
