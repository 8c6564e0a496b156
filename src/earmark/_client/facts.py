"""`em.facts`"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from earmark._client.flows import Call, Flow, NeverCalled, cause_of
from earmark._client.patience import parse_wait
from earmark._client.twins import Acting, Awaiting, Blocking, operation
from earmark._engine.jobs import new_request_id
from earmark._queries.shared import GetFact, ListFacts
from earmark._results.shared import Fact
from earmark._rules.shared.facts import MAX_BASES, AskToProbe, Observe, TendProbe, probe_failed
from earmark._values.names import parse_name, parse_word, quoted
from earmark._values.payloads import MAX_FACT_BYTES, to_json
from earmark._values.times import MINUTE, SECOND, Duration, parse_duration
from earmark._wire.arguments import maybe_count, maybe_path, parse_function
from earmark.errors import Frozen, Invalid, Outdated, Unavailable

_USUAL_TTL = 5 * MINUTE
_PROBE_LEASE = 10 * SECOND


class FactCalls(Acting):
    @operation
    def observe(
        self,
        name: str,
        value: Any,
        *,
        source: str = "not stated",
        ttl: Duration = "5m",
        based_on: Iterable[Fact | str] = (),
    ) -> Flow[Fact]:
        """Record what you saw and how (`source`). It may be taken as true for `ttl`.

        It lapses sooner if a fact in `based_on` changes or expires. Pass those as you read them,
        and a diagnosis that is already out of date is refused.
        """
        text, lifetime = to_json(value, "value", MAX_FACT_BYTES), parse_duration(ttl, "ttl")
        how = parse_word(source, "source")
        return self._send(Observe(parse_name(name), text, how, lifetime, _bases(based_on)))

    @operation
    def get(
        self,
        name: str,
        max_age: Duration | None = None,
        probe: Callable[[], Any] | None = None,
        *,
        ttl: Duration | None = None,
        wait: Duration = "60s",
    ) -> Flow[Fact]:
        """The fact, if it is live and younger than `max_age`. Otherwise `Outdated`.

        With `probe`, one asker calls it instead, and the others `wait` for what it returns. That
        is observed for `ttl`, or for as long as last time. See `disputed` on the result.
        """
        age = None if max_age is None else parse_duration(max_age, "max_age", allow_zero=True)
        lifetime = None if ttl is None else parse_duration(ttl, "ttl")
        query, patience = GetFact(parse_name(name), age), parse_wait(wait)
        if probe is not None:
            parse_function(probe, "probe")
        try:
            return (yield from self._ask(query))
        except Outdated as outdated:
            if probe is None:
                self._tally(outdated)
                raise
        return (yield from self._probe_once_for_all(query, probe, lifetime, patience))

    @operation
    def list(
        self, prefix: str | None = None, *, limit: int | None = 1000
    ) -> Flow[builtins.list[Fact]]:
        """The facts under `prefix`, by name. One that is not `live` has no value."""
        return self._ask(ListFacts(maybe_path(prefix), maybe_count(limit, "limit")))

    def _probe_once_for_all(
        self, query: GetFact, probe: Callable[[], Any], ttl: int | None, wait: int
    ) -> Flow[Fact]:
        name, prober, patience, looks = query.name, new_request_id(), self._patience(wait), None
        while True:
            turn = yield from self._send(
                AskToProbe(name, query.max_age, prober, _PROBE_LEASE, looks)
            )
            if turn.fact is not None:
                return turn.fact
            if turn.outcome == "yours":
                return (yield from self._probe(name, probe, prober, ttl or turn.last_ttl))
            if patience.is_spent:
                raise Outdated(
                    f"{name} is not known now, and {turn.probing_actor}'s probe of it hasn't "
                    "ended. Ask again, or wait longer.",
                    name=name,
                )
            looks = turn.looks
            yield from patience.pause(("fact", name, turn.probing_actor))

    def _probe(
        self, name: str, probe: Callable[[], Any], prober: str, ttl: int | None
    ) -> Flow[Fact]:
        link = self._link
        renewal = link.keep_renewing(
            TendProbe(name, prober, _PROBE_LEASE), self._actor, _PROBE_LEASE
        )
        source = "probe " + ascii(getattr(probe, "__name__", type(probe).__name__))[1:-1][:100]
        try:
            text = to_json((yield Call(probe)), "probe's result", MAX_FACT_BYTES)
        except GeneratorExit:
            raise
        except BaseException as error:
            failed = isinstance(error, Exception) and not isinstance(error, NeverCalled)
            cause = cause_of(error)
            with suppress(Unavailable):
                yield from self._send(TendProbe(name, prober, None, cause if failed else None))
            if isinstance(error, NeverCalled):
                raise Invalid(str(error), field="probe") from None
            if failed and not isinstance(error, Invalid):
                raise probe_failed(name, cause) from error
            raise
        finally:
            link.heartbeat.cancel(renewal)
        try:
            return (
                yield from self._send(Observe(name, text, source, ttl or _USUAL_TTL, (), prober))
            )
        except Frozen:
            yield from self._send(TendProbe(name, prober, None))
            raise


def _bases(based_on: Iterable[Fact | str]) -> tuple[tuple[str, int | None], ...]:
    if isinstance(based_on, Fact | str):
        based_on = [based_on]
    if not isinstance(based_on, Iterable) or len(bases := tuple(based_on)) > MAX_BASES:
        raise Invalid(
            f"based_on takes at most {MAX_BASES} facts or their names, not {quoted(based_on)}.",
            field="based_on",
        )
    return tuple(
        (each.name, each.version)
        if isinstance(each, Fact)
        else (parse_name(each, "based_on"), None)
        for each in bases
    )


class Facts(FactCalls, Blocking):
    """What agents have seen, for as long as it may be taken as true."""


class AsyncFacts(FactCalls, Awaiting):
    """What agents have seen, for as long as it may be taken as true."""
