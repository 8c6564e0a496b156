"""uvicorn's HTTP, with a limit on headers, which it reads before any token is checked."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 64_000


class BoundedProtocol(HttpToolsProtocol):
    _head_bytes: int | None = None
    """None unless a request has begun and its headers are incomplete."""

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None and not self.transport.is_closing():
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response(f"Headers are over the limit of {MAX_HEAD_BYTES:,} bytes.")
