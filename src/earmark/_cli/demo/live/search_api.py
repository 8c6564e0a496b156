"""A pretend provider on loopback, which answers only to the keys that it has issued."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2


class SearchApi(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/search"
        self.keys: set[str] = set()

    def issue_key(self) -> str:
        self.keys.add(key := secrets.token_hex(16))
        return key

    def accepts(self, key: str) -> bool:
        headers = {"authorization": f"Bearer {key}"}
        return httpx2.get(self.url, headers=headers, trust_env=False).is_success


class _Handler(BaseHTTPRequestHandler):
    server: SearchApi

    def do_GET(self) -> None:
        key = self.headers.get("authorization", "").removeprefix("Bearer ")
        self.send_response(204 if key in self.server.keys else 401)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """The terminal is for the link."""


@contextmanager
def search_api() -> Iterator[SearchApi]:
    with SearchApi() as api:
        threading.Thread(target=api.serve_forever, daemon=True).start()
        try:
            yield api
        finally:
            api.shutdown()
