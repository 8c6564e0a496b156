"""`em.records`"""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from earmark._client.claims import ClaimHandle
from earmark._client.flows import Call, Flow, NeverCalled
from earmark._client.patience import parse_wait
from earmark._client.twins import Acting, Awaiting, Blocking, operation
from earmark._queries.shared import GetHistory, GetRecord, ListRecords
from earmark._results.shared import Record
from earmark._rules.shared.records import DeleteRecord, EraseRecord, WriteRecord
from earmark._values.names import parse_name, quoted
from earmark._values.payloads import from_json, to_json
from earmark._values.times import Duration
from earmark._wire.arguments import maybe_count, maybe_path, parse_count, parse_function
from earmark.errors import Invalid, NotFound, Stale


class RecordCalls(Acting):
    @operation
    def get(self, name: str) -> Flow[Record]:
        """The latest version. Raises `NotFound`."""
        return self._ask(GetRecord(parse_name(name)))

    @operation
    def put(
        self, name: str, value: Any, *, expect: int, claim: ClaimHandle | None = None
    ) -> Flow[Record]:
        """Write a JSON value if the record is still at version `expect`; 0 creates it.

        Raises `Stale`, which says who changed what and when. With `claim`, the same step checks
        that the claim is still yours, and raises `ClaimLost`.
        """
        return self._write(name, to_json(value, "value"), expect, claim)

    @operation
    def update(
        self,
        name: str,
        fn: Callable[[Any], Any],
        *,
        default: Any = UNSET,
        claim: ClaimHandle | None = None,
        wait: Duration = "30s",
    ) -> Flow[Record]:
        """Write `fn(value)`. If another writes first, read again and retry, for up to `wait`.

        So `fn` may run several times, and must have no effects. A missing record is `NotFound`,
        or starts from `default`.
        """
        name, patience = parse_name(name), self._patience(parse_wait(wait))
        parse_function(fn, "fn")
        start = None if default is UNSET else to_json(default, "default")
        while True:
            value, version = yield from self._read(name, start)
            try:
                changed = yield Call(fn, (value,))
            except NeverCalled as why:
                raise Invalid(str(why), field="fn") from None
            if changed is None:
                raise Invalid("fn returned None. Return the new value.", field="fn")
            try:
                return (yield from self._write(name, to_json(changed, "value"), version, claim))
            except Stale as stale:
                if patience.is_spent:
                    raise
                other = stale.actor
            yield from patience.pause(("stale", name, other))

    @operation
    def delete(self, name: str, *, expect: int, claim: ClaimHandle | None = None) -> Flow[None]:
        """Remove the record if it is still at version `expect`. Its history stays."""
        yield from self._write(name, None, expect, claim)

    @operation
    def erase(self, name: str) -> Flow[None]:
        """Delete the record, and remove the values of all its versions. Who wrote when is kept."""
        command = EraseRecord(parse_name(name))
        while (yield from self._send(command)):
            pass

    @operation
    def history(self, name: str, *, limit: int | None = 1000) -> Flow[builtins.list[Record]]:
        """The last `limit` versions, oldest first."""
        query = GetHistory(parse_name(name), maybe_count(limit, "limit"))
        return (yield from self._ask(query))[::-1]

    @operation
    def list(
        self, prefix: str | None = None, *, limit: int | None = 1000
    ) -> Flow[builtins.list[Record]]:
        """The records under `prefix`, by name."""
        return self._ask(ListRecords(maybe_path(prefix), maybe_count(limit, "limit")))

    def _read(self, name: str, default: str | None) -> Flow[tuple[Any, int]]:
        try:
            record = yield from self._ask(GetRecord(name))
        except NotFound:
            if default is None:
                raise
            return from_json(default), 0
        return record.value, record.version

    def _write(
        self, name: str, text: str | None, expect: int, claim: ClaimHandle | None
    ) -> Flow[Record]:
        if claim is not None and not isinstance(claim, ClaimHandle):
            raise Invalid(
                f"claim takes what em.claim returned, not {quoted(claim)}.", field="claim"
            )
        proof = claim._proof if claim else None
        kind = DeleteRecord if text is None else WriteRecord
        command = kind(parse_name(name), text, parse_count(expect, "expect", least=0), proof)
        written = yield from claim._under_claim(self, command) if claim else self._send(command)
        return replace(written, value=from_json(text))


class Records(RecordCalls, Blocking):
    """JSON values that change only from the version that the writer read."""


class AsyncRecords(RecordCalls, Awaiting):
    """JSON values that change only from the version that the writer read."""
