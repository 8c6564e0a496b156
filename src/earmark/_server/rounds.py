"""Background work that outlives its own failures."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from earmark.errors import EarmarkError

_log = logging.getLogger("earmark")
_QUIET_SECONDS = 60
_logged_at: dict[str, float] = {}


async def keep_doing(work: Callable[[], Awaitable[object]], seconds: float, what: str) -> None:
    while True:
        await logging_failures(work, what)
        await asyncio.sleep(seconds)


async def logging_failures(work: Callable[[], Awaitable[object]], what: str) -> None:
    try:
        await work()
    except Exception as error:
        now = time.monotonic()
        if now - _logged_at.get(what, now - _QUIET_SECONDS) >= _QUIET_SECONDS:
            _logged_at[what] = now
            # Another library's message may hold an address or a key.
            why = error if isinstance(error, EarmarkError) else type(error).__name__
            _log.warning("%s failed, and will be tried again. %s", what, why)
