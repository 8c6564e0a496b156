"""The routes and the background jobs of a server."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from earmark._server.api import Api
from earmark._server.cards import Cards
from earmark._server.context import Context
from earmark._server.courier import Courier
from earmark._server.dashboard import dashboard_routes
from earmark._server.events import Events
from earmark._server.exchange import answered, refused
from earmark._server.mcp_endpoint import McpEndpoint
from earmark._server.metrics import metrics
from earmark._server.openapi import document
from earmark._server.rounds import keep_doing
from earmark.errors import EarmarkError, Invalid, NotFound

if TYPE_CHECKING:
    from earmark._server.gateway.upstreams import Upstream

_SWEEP_SECONDS = 5
_ANY_METHOD = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY"]


def create_app(
    context: Context, *, sweeps: bool = True, upstreams: Sequence["Upstream"] = ()
) -> Starlette:
    ledger, api = context.ledger, Api(context)
    cards = Cards(context)

    async def health(request: Request) -> Response:
        await context.journal.end()
        return answered({"ok": True})

    async def openapi(request: Request) -> Response:
        return Response(document(), media_type="application/json")

    async def refuse(request: Request, error: Any) -> Response:
        if not isinstance(error, HTTPException):
            return refused(error, ledger)
        kind = NotFound if error.status_code == 404 else Invalid
        response = refused(kind(f"{error.detail}. See /openapi.json."), ledger, error.status_code)
        response.headers.update(error.headers or {})
        return response

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        jobs = [Courier(context).run()]
        jobs.append(cards.run())
        if sweeps:
            jobs.append(keep_doing(ledger.client.sweep, _SWEEP_SECONDS, "The sweep"))
        if upstreams:
            jobs.append(gateway.run())
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    routes = [
        Route("/v1/batch", api.batch, methods=["POST"]),
        Route("/v1/events", Events(context).stream),
        Route("/v1/{name:path}", api.operation, methods=_ANY_METHOD),
        Route("/mcp", McpEndpoint(context)),
        Route("/stripe/requests", cards.request, methods=["POST"]),
        Route("/stripe/events", cards.event, methods=["POST"]),
        Route("/healthz", health),
        Route("/openapi.json", openapi),
        Route("/metrics", partial(metrics, context)),
        *dashboard_routes(),
    ]
    if upstreams:
        from earmark._server.gateway.endpoint import Gateway  # It needs an extra.

        gateway = Gateway(context, upstreams)
        routes.append(Route("/gateway/{upstream}/{path:path}", gateway))
    handlers: dict[Any, Any] = {EarmarkError: refuse, HTTPException: refuse}
    return Starlette(routes=routes, exception_handlers=handlers, lifespan=lifespan)
