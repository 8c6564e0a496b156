"""`/v1/…`: a route for each operation, and one for many at once."""

import asyncio
import time
from contextlib import AbstractAsyncContextManager
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from earmark._core.access.tokens import CreateToken
from earmark._core.client.backoff import obstacle_in
from earmark._core.engine.jobs import Idempotency, Job
from earmark._core.rows import Caller, UsedUp
from earmark._core.values.amounts import encode_json
from earmark._core.values.names import parse_actor, parse_key, parse_word, quoted
from earmark._core.values.secrets import digest_of, new_token, token_id
from earmark._core.values.traces import parse_traceparent
from earmark._core.wire.batches import (
    PENDING_AFTER_SECONDS,
    Answer,
    Answers,
    Batch,
    Call,
    own_request_id,
)
from earmark._core.wire.routes import Route, page_for
from earmark._http.context import Context
from earmark._http.exchange import answered, decoded, header, problem_for, query_fields, refused
from earmark._http.ledger import TooFast
from earmark._http.rate_limit import BYTES_PER_CALL
from earmark._http.resends import Resends
from earmark._http.routes import ROUTES
from earmark.errors import EarmarkError, Invalid, NotFound, Refused

_decode_batch = msgspec.json.Decoder(Batch).decode
_LONGEST_WAIT_SECONDS = 60
_PARSING_SECONDS = 0.005
_METHODS_OF_OTHERS = {"batch": "POST", "events": "GET"}


class Api:
    """It stands ahead of the router, whose layers would take a fifth of the server's time."""

    def __init__(self, others: ASGIApp, context: Context) -> None:
        self._others, self._context, self._ledger = others, context, context.ledger
        self._resends = Resends(context.ledger)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        before, _, name = scope.get("path", "").partition("/v1/")
        if before or scope["type"] != "http" or (name, scope["method"]) == ("events", "GET"):
            return await self._others(scope, receive, send)
        try:
            response = await self._answer(name, Request(scope, receive))
        except EarmarkError as error:
            response = refused(error, self._ledger)
        return await response(scope, receive, send)

    async def _answer(self, name: str, request: Request) -> Response:
        if request.method != (method := _METHODS_OF_OTHERS.get(name) or _route(name).method):
            wrong = Invalid(f"/v1/{name} takes {method}.", field="method")
            response = refused(wrong, self._ledger, 405)
            response.headers["allow"] = method
            return response
        if name == "batch":
            return await self._batch(request)
        route = _route(name)
        caller, started = await self._context.callers.of(request), time.monotonic()
        try:
            answer = await self._single(route, request, caller)
        except EarmarkError as error:
            self._context.call_metrics.note(route.name, error, started)
            # A Python client reports its own refusals. For other callers, the server does.
            if isinstance(error, Refused) and (obstacle := obstacle_in(error)):
                self._ledger.link.engine.friction.refused(caller.actor, *obstacle)
            raise
        self._context.call_metrics.note(route.name, None, started)
        return answered(answer)

    async def _batch(self, request: Request) -> Response:
        caller = await self._context.callers.of(request)
        if header(request, b"idempotency-key") is not None:
            why = "A batch takes no Idempotency-Key. Give each of its calls an id."
            raise Invalid(why, field="Idempotency-Key")
        async with self._body_of(request, caller) as body:
            batch: Batch = decoded(body, _decode_batch)
            host = caller.host if batch.host is None else parse_word(batch.host, "host", 255)
            caller, started = replace(caller, host=host, pid=batch.pid), time.monotonic()
            begun: list[Job[Any]] = []
            outcomes = await self._many(batch.calls, caller, begun)
        if pending := [job.waiter for job in begun if not job.finished]:
            party = self._ledger.tokens.party_of(caller.token)
            self._context.bodies.count_on(party, len(body), until=asyncio.gather(*pending))
        answers = []
        for call, outcome in zip(batch.calls, outcomes, strict=True):
            error = outcome if isinstance(outcome, EarmarkError) else None
            if outcome is not _PENDING and call.op in ROUTES:
                self._context.call_metrics.note(call.op, error, started, call.traceparent)
            if error:
                problem = problem_for(error, self._ledger)
                answers.append(Answer(problem=problem, used_up=isinstance(error, UsedUp)))
            else:
                answers.append(
                    outcome if outcome is _PENDING else Answer(msgspec.Raw(encode_json(outcome)))
                )
        if all(isinstance(each, TooFast) for each in outcomes):
            raise outcomes[-1]
        self._context.rate_limit.count(caller, len(body) // BYTES_PER_CALL)
        return answered(Answers(answers, self._ledger.mark, self._ledger.link.engine.store_time()))

    async def _single(self, route: Route, request: Request, caller: Caller) -> Any:
        self._context.rate_limit.admit(caller, route.operation)
        if route.method == "GET":
            given = query_fields(request, route.arguments.schema)
            return await self._read(route, route.arguments.read(given, "query"), caller)
        async with self._body_of(request, caller) as body:
            self._context.rate_limit.count(caller, len(body) // BYTES_PER_CALL)
            operation = route.arguments.read(decoded(body), "body")
            if route.is_query:
                return await self._read(route, operation, caller)
            secret = None
            if isinstance(operation, CreateToken) and not operation.digest:
                operation = replace(operation, digest=digest_of(secret := new_token()))
            job = Job(operation, caller)
            if (key := header(request, b"idempotency-key")) is not None:
                job.idempotency = _idempotency(key, caller, route, body)
            await self._ledger.start(job)
        answer = job.outcome()
        # A repeat gets the first token, whose secret nobody has kept.
        is_new = secret and answer.id == token_id(operation.digest)
        return replace(answer, token=str.__str__(secret)) if secret and is_new else answer

    def _body_of(self, request: Request, caller: Caller) -> AbstractAsyncContextManager[bytes]:
        return self._context.bodies.of(request, self._ledger.tokens.party_of(caller.token))

    async def _read(self, route: Route, query: Any, caller: Caller) -> Any:
        answer = await self._ledger.ask(query, caller)
        return page_for(query, query.limit, answer) if route.is_paged else answer

    async def _many(self, calls: list[Call], caller: Caller, begun: list[Job[Any]]) -> list[Any]:
        outcomes: list[Any] = []
        stop: Job[Any] | None = None
        pause_at = time.monotonic() + _PARSING_SECONDS
        for call in calls:
            if time.monotonic() > pause_at:  # Other requests need the event loop too.
                await asyncio.sleep(0)
                pause_at = time.monotonic() + _PARSING_SECONDS
            try:
                route = _route(call.op)
                if stop and route.operation.queue != "stop":  # The stop must come first.
                    await asyncio.wait([stop.waiter])
                    stop = None
                outcomes.append(
                    await self._begin(route, call, caller, begun, alone=len(calls) == 1)
                )
                stop = outcomes[-1] if route.operation.queue == "stop" else None
            except EarmarkError as error:
                outcomes.append(error)
        jobs = [each for each in outcomes if isinstance(each, Job) and not each.finished]
        if jobs:
            is_slow = any(job.command.operation.queue == "slow" for job in jobs)
            # Only a call with an id can be sent again, to hear how it ended.
            may_pend = not is_slow and all(call.id for call in calls)
            longest_wait = PENDING_AFTER_SECONDS if may_pend else None
            await asyncio.wait([job.waiter for job in jobs], timeout=longest_wait)
            self._resends.expect(job for job in jobs if not job.finished)
        return [_outcome(each) if isinstance(each, Job) else each for each in outcomes]

    async def _begin(
        self, route: Route, call: Call, caller: Caller, begun: list[Job[Any]], *, alone: bool
    ) -> Any:
        if call.actor not in (None, caller.actor):
            caller = replace(caller, actor=parse_actor(call.actor))
        id = call.id and own_request_id(call.id, caller.actor, route.name)
        if not self._resends.was_expected(id, caller):  # Else it was counted, and perhaps granted.
            self._context.rate_limit.admit(caller, route.operation)
        operation = route.arguments.read(call.args, "args")
        if route.is_query:
            if not alone:
                raise Invalid(f"{call.op} reads, so it goes in a batch of its own.", field="calls")
            return await self._read(route, operation, caller)
        if isinstance(operation, CreateToken) and not operation.digest:
            raise Invalid("In a batch, a new token needs its digest.", field="digest")
        job = Job(operation, caller, id, call.resent)
        job.may_be_overtaken = id is not None and operation.must_not_come_late()
        job.trace = parse_traceparent(call.traceparent) or job.trace
        seconds = call.timeout and min(call.timeout, _LONGEST_WAIT_SECONDS)
        if (answering := self._resends.start_or_join(job, call.args, seconds)) is job:
            begun.append(job)
        return answering


_PENDING = Answer(pending=True)


def _outcome(job: Job[Any]) -> Any:
    return (job.error or job.answer) if job.finished else _PENDING


def _route(name: str) -> Route:
    if route := ROUTES.get(name):
        return route
    raise NotFound(f"There is no operation {quoted(name)}. /openapi.json lists them.")


def _idempotency(key: str, caller: Caller, route: Route, body: bytes) -> Idempotency:
    key = parse_key(key.strip().strip('"'), "Idempotency-Key")
    canonical = msgspec.json.encode(decoded(body), order="sorted").decode()
    return Idempotency("k" + _digest(caller.actor, key), _digest(key, route.name, canonical))


def _digest(*parts: str) -> str:
    return blake2b("\n".join(parts).encode(), digest_size=16).hexdigest()
