"""Binds a port, serves a ledger on it, and shuts down cleanly."""

import logging
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn

from earmark._client.clients import Client
from earmark._client.transport import server_at
from earmark._server.app import create_app
from earmark._server.context import Context
from earmark._server.ledger import Ledger
from earmark._server.protocol import BoundedProtocol
from earmark.errors import Invalid

MAX_CONNECTIONS = 2000
_IDLE_SECONDS = 75
_SHUTDOWN_SECONDS = 15


class Server(uvicorn.Server):
    """Takes over `em`, and closes it when it ends. Port 0 picks a free one.

    `parts` are the options of `create_app`.
    """

    def __init__(self, em: Client, host: str, port: int, **parts: Any) -> None:
        if server_at(em._link.engine.address):
            raise Invalid("A server needs a file or a database, not another server.", field="url")
        self._socket = _listening(host, port)
        bound, port = self._socket.getsockname()[:2]
        self.url = f"http://[{bound}]:{port}" if ":" in bound else f"http://{bound}:{port}"
        self.context = Context(Ledger(em._link, em.actor))
        # At INFO it logs each address that it calls, and a webhook's is a secret.
        logging.getLogger("httpx2").setLevel(logging.WARNING)
        config = uvicorn.Config(
            create_app(self.context, **parts),
            http=BoundedProtocol,
            lifespan="on",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        super().__init__(config)

    def serve_until_stopped(self) -> None:
        try:
            self.run([self._socket])
        finally:
            self._socket.close()
            self.context.ledger.close()

    @contextmanager
    def in_background(self) -> Iterator[str]:
        thread = threading.Thread(target=self.serve_until_stopped, name="earmark-serve")
        thread.start()
        try:
            yield self.url
        finally:
            self.should_exit = True
            thread.join()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.context.closing.set()
        await super().shutdown(sockets)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        with super().capture_signals():
            yield
            # uvicorn would raise the signal again, and end the process before the ledger closes.
            self._captured_signals.clear()


def _listening(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        if not host.strip():
            raise OSError(0, "Name a host, such as 127.0.0.1")
        return socket.create_server((host, port), family=family, backlog=MAX_CONNECTIONS)
    except (OSError, OverflowError, TypeError, UnicodeError) as error:
        code = getattr(error, "errno", None)
        why = os.strerror(code) if code and code > 0 else getattr(error, "strerror", error)
        raise Invalid(
            f"Can't listen on {host}:{port} ({why}). Pass another --host or --port.", field="port"
        ) from None
