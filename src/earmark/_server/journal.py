"""Watches the journal once for all who follow it, and puts its events into words."""

import time
from contextlib import suppress
from typing import Any

from msgspec.structs import asdict

from earmark._queries.journal import ReadJournal
from earmark._queries.listings import GetEnvelope
from earmark._results import Event
from earmark._server.ledger import Ledger
from earmark._server.shared_read import SharedRead
from earmark._values.names import root_of
from earmark._words.sentences import WITHOUT_MONEY, sentence
from earmark.errors import NotFound

POLL_SECONDS = 0.2
_LAST_EVENT = ReadJournal(None, None, None, None, None, 0, 1, newest=True)


class Journal:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._end, self._read_at = 0, 0.0
        self._refresh = SharedRead(self._read_end)
        self._units: dict[str, str] = {}

    async def end(self) -> int:
        """As of a moment ago. Other servers and direct clients write to it too."""
        if time.monotonic() - self._read_at >= POLL_SECONDS:
            await self._refresh()
        return self._end

    async def in_words(self, event: Event) -> dict[str, Any]:
        """The event's fields, and as `text` a sentence that starts with its actor."""
        unit = "" if event.kind in WITHOUT_MONEY else await self._unit(event)
        return asdict(event) | {"text": f"{event.actor} {sentence(event, unit)}"}

    async def _read_end(self) -> None:
        self._end = (await self._ledger.ask(_LAST_EVENT)).end
        self._read_at = time.monotonic()

    async def _unit(self, event: Event) -> str:
        root = root_of(event.subject)
        if event.kind == "envelope.set" or root not in self._units:
            with suppress(NotFound):
                self._units[root] = (await self._ledger.ask(GetEnvelope(root))).unit
        return self._units.get(root, "")
