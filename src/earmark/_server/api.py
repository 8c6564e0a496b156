"""`/v1/…`: a route for each operation, and one for many at once."""

import asyncio
import time
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from earmark._client.patience import obstacle_in
from earmark._engine.jobs import Idempotency, Job
from earmark._engine.operations import SLOW
from earmark._rules.base import Caller
from earmark._rules.tokens import CreateToken
from earmark._server.context import Context
from earmark._server.exchange import answered, decoded, problem_for, query_fields, refused
from earmark._values.amounts import encode_json
from earmark._values.names import parse_actor, parse_key, parse_word, quoted
from earmark._values.secrets import digest_of, new_token, token_id
from earmark._wire.batches import PENDING_AFTER_SECONDS, Answer, Answers, Batch, Call
from earmark._wire.routes import Route, page_for
from earmark._wire.table import ROUTES
from earmark.errors import EarmarkError, Invalid, NotFound, Refused

_decode_batch = msgspec.json.Decoder(Batch).decode
_LONGEST_WAIT_SECONDS = 60
_METHODS_OF_OTHERS = {"batch": "POST", "events": "GET"}


class Api:
    def __init__(self, context: Context) -> None:
        self._context, self._ledger = context, context.ledger
        self._under_way: dict[str, Job[Any]] = {}

    async def operation(self, request: Request) -> Response:
        name = request.path_params["name"]
        if request.method != (method := _METHODS_OF_OTHERS.get(name) or _route(name).method):
            wrong = Invalid(f"/v1/{name} takes {method}.", field="method")
            response = refused(wrong, self._ledger, 405)
            response.headers["allow"] = method
            return response
        route = _route(name)
        caller, started = await self._context.callers.of(request), time.monotonic()
        try:
            answer = await self._single(route, request, caller)
        except EarmarkError as error:
            self._context.meters.note(route.name, error, started)
            # A Python client reports its own refusals. For other callers, the server does.
            if isinstance(error, Refused) and (obstacle := obstacle_in(error)):
                self._ledger.link.engine.tallies.refused(caller.actor, *obstacle)
            raise
        self._context.meters.note(route.name, None, started)
        return answered(answer)

    async def batch(self, request: Request) -> Response:
        caller = await self._context.callers.of(request)
        if "idempotency-key" in request.headers:
            why = "A batch takes no Idempotency-Key. Give each of its calls an id."
            raise Invalid(why, field="Idempotency-Key")
        async with self._context.bodies.of(request) as body:
            batch: Batch = decoded(body, _decode_batch)
            host = caller.host if batch.host is None else parse_word(batch.host, "host", 255)
            caller, started = replace(caller, host=host, pid=batch.pid), time.monotonic()
            outcomes = await self._many(batch.calls, caller)
        answers = []
        for call, outcome in zip(batch.calls, outcomes, strict=True):
            error = outcome if isinstance(outcome, EarmarkError) else None
            if outcome is not _PENDING and call.op in ROUTES:
                self._context.meters.note(call.op, error, started)
            if error:
                answers.append(Answer(problem=problem_for(error, self._ledger)))
            else:
                answers.append(
                    outcome if outcome is _PENDING else Answer(msgspec.Raw(encode_json(outcome)))
                )
        return answered(Answers(answers, self._ledger.mark, self._ledger.link.engine.store_time()))

    async def _single(self, route: Route, request: Request, caller: Caller) -> Any:
        if route.method == "GET":
            given = query_fields(request, route.arguments.schema)
            return await self._read(route, route.arguments.read(given, "query"), caller)
        async with self._context.bodies.of(request) as body:
            operation = route.arguments.read(decoded(body), "body")
            if route.is_query:
                return await self._read(route, operation, caller)
            secret = None
            if isinstance(operation, CreateToken) and not operation.digest:
                operation = replace(operation, digest=digest_of(secret := new_token()))
            job = Job(operation, caller)
            if (key := request.headers.get("idempotency-key")) is not None:
                job.idempotency = _idempotency(key, caller, route, body)
            await self._ledger.start(job)
        answer = job.outcome()
        # A repeat gets the first token, whose secret nobody has kept.
        is_new = secret and answer.id == token_id(operation.digest)
        return replace(answer, token=str.__str__(secret)) if secret and is_new else answer

    async def _read(self, route: Route, query: Any, caller: Caller) -> Any:
        answer = await self._ledger.ask(query, caller)
        return page_for(query, query.limit, answer) if route.page_size else answer

    async def _many(self, calls: list[Call], caller: Caller) -> list[Any]:
        outcomes: list[Any] = []
        for call in calls:
            try:
                outcomes.append(await self._begin(call, caller, alone=len(calls) == 1))
            except EarmarkError as error:
                outcomes.append(error)
        jobs = [each for each in outcomes if isinstance(each, Job) and not each.finished]
        if jobs:
            is_slow = any(type(job.command) in SLOW for job in jobs)
            # Only a call with an id can be sent again, to hear how it ended.
            may_pend = not is_slow and all(call.id for call in calls)
            patience = PENDING_AFTER_SECONDS if may_pend else None
            await asyncio.wait([job.waiter for job in jobs], timeout=patience)
        return [_outcome(each) if isinstance(each, Job) else each for each in outcomes]

    async def _begin(self, call: Call, caller: Caller, *, alone: bool) -> Any:
        route = _route(call.op)
        operation = route.arguments.read(call.args, "args")
        if call.actor not in (None, caller.actor):
            caller = replace(caller, actor=parse_actor(call.actor))
        if route.is_query:
            if not alone:
                raise Invalid(f"{call.op} reads, so it goes in a batch of its own.", field="calls")
            return await self._read(route, operation, caller)
        if isinstance(operation, CreateToken) and not operation.digest:
            raise Invalid("In a batch, a new token needs its digest.", field="digest")
        job = Job(operation, caller, call.id and _own_id(call.id, caller, route), call.resent)
        # Only the same token may join: its rights were checked for that job alone.
        same = f"{job.request_id} {caller.token}"
        if (earlier := self._under_way.get(same)) and not earlier.finished:
            return earlier
        self._under_way[same] = job
        seconds = call.timeout and min(call.timeout, _LONGEST_WAIT_SECONDS)
        self._ledger.start(job, seconds).add_done_callback(lambda _: self._forget(same, job))
        return job

    def _forget(self, same: str, job: Job[Any]) -> None:
        if self._under_way.get(same) is job:
            del self._under_way[same]


_PENDING = Answer(pending=True)


def _outcome(job: Job[Any]) -> Any:
    return (job.error or job.answer) if job.finished else _PENDING


def _route(name: str) -> Route:
    if route := ROUTES.get(name):
        return route
    raise NotFound(f"There is no operation {quoted(name)}. /openapi.json lists them.")


def _own_id(id: str, caller: Caller, route: Route) -> str:
    """No caller can name another's request. The start, which is a time, keeps ids in order."""
    return id[:12] + _digest(caller.actor, route.name, id)[:20]


def _idempotency(key: str, caller: Caller, route: Route, body: bytes) -> Idempotency:
    key = parse_key(key.strip().strip('"'), "Idempotency-Key")
    canonical = msgspec.json.encode(decoded(body), order="sorted").decode()
    return Idempotency("k" + _digest(caller.actor, key), _digest(key, route.name, canonical))


def _digest(*parts: str) -> str:
    return blake2b("\n".join(parts).encode(), digest_size=16).hexdigest()
