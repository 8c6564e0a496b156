"""`em.sources`"""

from __future__ import annotations

import builtins

from msgspec import UNSET, UnsetType

from earmark._client.flows import Flow
from earmark._client.twins import Acting, Awaiting, Blocking, operation
from earmark._queries.sources import GetSource, ListFlaggedRows, ListSources
from earmark._results.sources import FlaggedRow, Source, SourceMode
from earmark._rules.sources.filing import Refile
from earmark._rules.sources.settings import RemoveSource, SetSource
from earmark._values.names import parse_flag, parse_name, parse_word
from earmark._values.times import Duration, parse_duration
from earmark._wire.arguments import maybe_path, parse_choice, parse_count


class SourceCalls(Acting):
    @operation
    def set(
        self,
        name: str,
        envelope: str | UnsetType = UNSET,
        *,
        mode: SourceMode | UnsetType = UNSET,
        max_age: Duration | UnsetType | None = UNSET,
        archive_after: Duration | UnsetType | None = UNSET,
    ) -> Flow[Source]:
        """Create a source, or change only the settings given. None clears one.

        Its rows count in `envelope` or below. The source `adds` to what the ledger books, or
        `restates` that. While it is older than `max_age`, new holds and delegations there raise
        `Outdated`. A deleted row that is older than `archive_after` stays counted. Rows that name
        an envelope which was created since are moved there.
        """
        command = SetSource(
            parse_word(name, "name"),
            UNSET if envelope is UNSET else parse_name(envelope, "envelope"),
            UNSET if mode is UNSET else parse_choice(mode, "mode", ("adds", "restates")),
            _length(max_age, "max_age", allow_zero=False),
            _length(archive_after, "archive_after", allow_zero=True),
        )
        source = yield from self._send(command)
        if not source.flagged:
            return source
        after = None
        while after := (yield from self._send(Refile(name, after))):
            pass
        return (yield from self._ask(GetSource(name)))

    @operation
    def get(self, name: str) -> Flow[Source]:
        """A source, and how fresh it is. Raises `NotFound`."""
        return self._ask(GetSource(parse_word(name, "name")))

    @operation
    def list(self, prefix: str | None = None) -> Flow[builtins.list[Source]]:
        """The sources of the envelopes under `prefix`, by name."""
        return self._ask(ListSources(maybe_path(prefix)))

    @operation
    def flagged(self, name: str, limit: int = 100) -> Flow[builtins.list[FlaggedRow]]:
        """The rows whose amount, time or envelope couldn't be read, by key."""
        most = parse_count(limit, "limit", least=1)
        return self._ask(ListFlaggedRows(parse_word(name, "name"), most))

    @operation
    def remove(self, name: str, *, forget: bool = False) -> Flow[None]:
        """Take no more changes from it. Its usage stays counted, unless you `forget` that too."""
        command = RemoveSource(parse_word(name, "name"), parse_flag(forget, "forget"))
        while not (yield from self._send(command)):
            pass


def _length(value: object, field: str, *, allow_zero: bool) -> int | UnsetType | None:
    if value is None or value is UNSET:
        return value
    return parse_duration(value, field, allow_zero=allow_zero)


class Sources(SourceCalls, Blocking):
    """Your own tables whose rows count as usage."""


class AsyncSources(SourceCalls, Awaiting):
    """Your own tables whose rows count as usage."""
