"""httpx2 transports that meter what passes through them. They see each of an SDK's retries.

Neither closes its upstream, which it only borrows. Both cost nothing to make.
"""

import weakref
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing

import httpx2
from msgspec.structs import replace

from earmark.adapters._driving import finish
from earmark.adapters._views import async_view, blocking_view
from earmark.adapters.meter._accounts import Account
from earmark.adapters.meter._attempts import Attempt, Meter
from earmark.adapters.meter._routes import paid_api

_ABOUT_THE_BYTES = (b"content-length", b"content-encoding", b"transfer-encoding")


class MeteredTransport(httpx2.BaseTransport):
    def __init__(self, upstream: httpx2.BaseTransport, meter: Meter, account: Account) -> None:
        self._upstream, self._meter = upstream, meter
        self._account = replace(account, em=blocking_view(account.em))

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        api = paid_api(request.method, request.url.path)
        if api is None:
            return self._upstream.handle_request(request)
        account, body = self._account.here(), request.read()
        attempt = finish(self._meter.admit(account, api, _address(request), body))
        try:
            reply = self._upstream.handle_request(_with_body(request, attempt.body))
        except BaseException as error:
            finish(attempt.failed(error))
            raise
        try:
            if not reply.is_success:
                finish(attempt.got_error(reply.status_code, reply.headers))
                return reply
            if is_stream(attempt, reply):
                return _with_stream(reply, _Stream(attempt, reply))
            try:
                attempt.reader.read_whole(reply.read())
            finally:
                finish(attempt.settle())
            return _with_stream(reply, httpx2.ByteStream(reply.content))
        except BaseException:
            reply.close()
            raise


class AsyncMeteredTransport(httpx2.AsyncBaseTransport):
    def __init__(self, upstream: httpx2.AsyncBaseTransport, meter: Meter, account: Account) -> None:
        self._upstream, self._meter = upstream, meter
        self._account = replace(account, em=async_view(account.em))

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        api = paid_api(request.method, request.url.path)
        if api is None:
            return await self._upstream.handle_async_request(request)
        account, body = self._account.here(), await request.aread()
        attempt = await self._meter.admit(account, api, _address(request), body)
        return await send_admitted(attempt, self._upstream, request)


async def send_admitted(
    attempt: Attempt, upstream: httpx2.AsyncBaseTransport, request: httpx2.Request
) -> httpx2.Response:
    """The attempt is settled when this ends, or else when the stream that it returns is closed."""
    try:
        reply = await upstream.handle_async_request(_with_body(request, attempt.body))
    except BaseException as error:
        await attempt.failed(error)
        raise
    try:
        if not reply.is_success:
            await attempt.got_error(reply.status_code, reply.headers)
            return reply
        if is_stream(attempt, reply):
            return _with_stream(reply, _AsyncStream(attempt, reply))
        try:
            attempt.reader.read_whole(await reply.aread())
        finally:
            await attempt.settle()
        return _with_stream(reply, httpx2.ByteStream(reply.content))
    except BaseException:
        await reply.aclose()
        raise


class _Watched:
    def __init__(self, attempt: Attempt, reply: httpx2.Response) -> None:
        self._attempt, self._reply = attempt, reply
        weakref.finalize(self, attempt.abandon)


class _Stream(_Watched, httpx2.SyncByteStream):
    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._reply.iter_bytes():
                if events := finish(self._attempt.passing(chunk)):
                    yield events
            if rest := self._attempt.reader.flush():
                yield rest
        finally:
            self.close()

    def close(self) -> None:
        try:
            finish(self._attempt.settle())
        finally:
            self._reply.close()


class _AsyncStream(_Watched, httpx2.AsyncByteStream):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async with aclosing(self._reply.aiter_bytes()) as chunks:
                async for chunk in chunks:
                    if events := await self._attempt.passing(chunk):
                        yield events
            if rest := self._attempt.reader.flush():
                yield rest
        finally:
            await self.aclose()

    async def aclose(self) -> None:
        try:
            await self._attempt.settle()
        finally:
            await self._reply.aclose()


def _address(request: httpx2.Request) -> str:
    """Without the user and the query, either of which may hold a key."""
    return f"{request.url.scheme}://{request.url.host}{request.url.path}"


def is_stream(attempt: Attempt, reply: httpx2.Response) -> bool:
    return attempt.streams and "json" not in reply.headers.get("content-type", "")


def _for_other_bytes(headers: httpx2.Headers) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers.raw if name.lower() not in _ABOUT_THE_BYTES]


def _with_body(request: httpx2.Request, body: bytes) -> httpx2.Request:
    headers = _for_other_bytes(request.headers)
    return httpx2.Request(
        request.method, request.url, headers=headers, content=body, extensions=request.extensions
    )


def _with_stream(
    reply: httpx2.Response, decoded: httpx2.SyncByteStream | httpx2.AsyncByteStream
) -> httpx2.Response:
    headers = _for_other_bytes(reply.headers)
    return httpx2.Response(
        reply.status_code, headers=headers, stream=decoded, extensions=reply.extensions
    )
