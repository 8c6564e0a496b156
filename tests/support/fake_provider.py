"""A model provider on loopback that speaks OpenAI's and Anthropic's APIs and keeps its own bill.

    with FakeProvider() as provider:
        provider.script(Reject(429, retry_after="2"), Reply("Hello", drop="stream"))
        provider.openai().chat.completions.create(...)
        assert provider.bill == ...

It counts and prices tokens by itself, and shares no code with the meter.
"""

import gzip
import json
import socket
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import provider_replies
from tests.support.provider_replies import Tokens
from tests.support.waiting import PATIENCE

KEY = "sk-the-providers-secret"
GPT, CLAUDE, EMBEDDER = "gpt-4o", "claude-haiku-4-5", "text-embedding-3-small"
PRICES = {
    GPT: {"input_mtok": "2.5", "cache_read_mtok": "1.25", "output_mtok": "10"},
    CLAUDE: {
        "input_mtok": "1",
        "cache_read_mtok": "0.1",
        "cache_write_mtok": "1.25",
        "output_mtok": "5",
    },
    EMBEDDER: {"input_mtok": "0.02"},
}
"""What it charges. Give these to a meter too, so that no test depends on a published price."""

_APIS = {
    "/v1/chat/completions": "chat",
    "/v1/responses": "responses",
    "/v1/embeddings": "embeddings",
    "/v1/messages": "messages",
}
_LIMITS = ("max_completion_tokens", "max_tokens", "max_output_tokens")
_LONGEST_OUTPUT = 100_000


@dataclass
class Reply:
    """A call that is served, and billed in full even if its reply is lost."""

    text: str = "Hello there."
    tool: tuple[str, dict] | None = None
    """Call this tool with these arguments, instead of saying `text`."""
    input_tokens: int | None = None
    """Cached ones included. By default, a quarter of the request's bytes."""
    output_tokens: int = 12
    """No more than the request's limit is produced."""
    cache_read: int = 0
    cache_write: int = 0
    drop: str | None = None
    """Hang up before the "headers", or before the usage in a "stream" or a body."""
    status: int = 200
    """An error here stands for a proxy that gave up on a model that went on."""
    gzip: bool = False
    hold_until: threading.Event | None = None
    """Wait for this after a stream's first event, or before any other reply."""


@dataclass
class Reject:
    """A call that is turned away, and costs nothing."""

    status: int
    retry_after: str | None = None
    headers: dict = field(default_factory=dict)
    message: str | None = None


@dataclass
class Call:
    method: str
    path: str
    headers: dict
    body: dict
    cost: Decimal = Decimal(0)
    tokens: int = 0
    usage_was_sent: bool = False


class FakeProvider:
    def __init__(self, prices=PRICES):
        self.prices, self.calls, self.keys = prices, [], {KEY}
        self.behave = lambda call: Reply()
        """Decides a call when the script is used up. It runs under a lock, so it may be seeded."""
        self._script, self._lock = deque(), threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *outcome):
        self._server.shutdown()
        self._server.server_close()

    @property
    def bill(self):
        return sum((call.cost for call in self.calls), Decimal(0))

    @property
    def environment(self):
        """Points the SDKs of another process here."""
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEY,
        }

    def script(self, *outcomes):
        """Decide the next model calls, in order."""
        self._script.extend(outcomes)

    def openai(self, *, is_async=False, **options):
        import openai

        kind = openai.AsyncOpenAI if is_async else openai.OpenAI
        return kind(base_url=f"{self.url}/v1", api_key=KEY, **options)

    def anthropic(self, *, is_async=False, **options):
        import anthropic

        kind = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic
        return kind(base_url=self.url, api_key=KEY, **options)

    def _decide(self, call, api):
        with self._lock:
            self.calls.append(call)
            if (key := call.headers.get("x-api-key") or _bearer(call)) not in self.keys:
                return Reject(401, message=f"Incorrect API key: {key[:8]}****{key[-4:]}."), None
            if api is None:
                return None, None
            if call.body.get("model") not in self.prices:
                return Reject(404), None
            outcome = self._script.popleft() if self._script else self.behave(call)
            if isinstance(outcome, Reject):
                return outcome, None
            tokens = _count(api, call.body, outcome)
            call.cost = _price(self.prices[call.body["model"]], tokens)
            call.tokens = tokens.input + tokens.output
            call.usage_was_sent = outcome.drop is None and outcome.status == 200
            return outcome, tokens


def _bearer(call):
    return call.headers.get("authorization", "").removeprefix("Bearer ")


def _count(api, body, reply):
    limit = next((body[name] for name in _LIMITS if name in body), _LONGEST_OUTPUT)
    output = 0 if api == "embeddings" else min(reply.output_tokens, limit) * body.get("n", 1)
    read = len(json.dumps(body)) // 4 if reply.input_tokens is None else reply.input_tokens
    return Tokens(read, output, reply.cache_read, reply.cache_write)


def _price(rates, tokens):
    counts = {
        "input_mtok": tokens.uncached,
        "cache_read_mtok": tokens.cache_read,
        "cache_write_mtok": tokens.cache_write,
        "output_mtok": tokens.output,
    }
    return sum(Decimal(rates[name]) * count for name, count in counts.items() if count) / 10**6


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *parts):
        pass

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        is_json = raw and "json" in self.headers.get("content-type", "")
        headers = {name.lower(): value for name, value in self.headers.items()}
        path = self.path.partition("?")[0]
        call = Call(self.command, path, headers, json.loads(raw) if is_json else {})
        api = _APIS.get(path) if self.command == "POST" else None
        outcome, tokens = self.server.provider._decide(call, api)
        if outcome is None:
            self._send_json(200, {"object": "list", "data": [], "input_tokens": 1})
        elif isinstance(outcome, Reject):
            pause = {} if outcome.retry_after is None else {"retry-after": outcome.retry_after}
            self._send_error(outcome.status, pause | outcome.headers, outcome.message)
        else:
            self._serve(api, call.body, outcome, tokens)

    do_GET = do_DELETE = do_POST

    def _serve(self, api, request, reply, tokens):
        if reply.hold_until and not request.get("stream"):
            reply.hold_until.wait(PATIENCE)
        if reply.drop == "headers":
            self._hang_up()
        elif reply.status != 200:
            self._send_error(reply.status, {"retry-after-ms": "1"})
        elif request.get("stream"):
            self._send_stream(provider_replies.events(api, request, reply, tokens), reply)
        else:
            self._send_json(200, provider_replies.whole(api, request, reply, tokens), {}, reply)

    def _send_error(self, status, headers, message=None):
        error = {"type": "api_error", "message": message or f"The fake provider says {status}."}
        self._send_json(status, {"type": "error", "error": error}, headers)

    def _send_json(self, status, content, headers=None, reply=None):
        body, headers = json.dumps(content).encode(), headers or {}
        if reply and reply.gzip:
            body, headers = gzip.compress(body), headers | {"content-encoding": "gzip"}
        self._send_headers(status, "application/json", headers | {"content-length": len(body)})
        if reply and reply.drop:
            self.wfile.write(body[: len(body) // 2])
            self._hang_up()
        else:
            self.wfile.write(body)

    def _send_stream(self, events, reply):
        headers = {"transfer-encoding": "chunked"}
        events = events[:2] if reply.drop else events
        if reply.gzip:
            events, headers["content-encoding"] = [gzip.compress(b"".join(events))], "gzip"
        self._send_headers(200, "text/event-stream", headers)
        for index, event in enumerate(events):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))
            if index == 0 and reply.hold_until:
                reply.hold_until.wait(PATIENCE)
        if reply.drop:
            self._hang_up()
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _send_headers(self, status, content_type, headers):
        self.send_response(status)
        for name, value in {"content-type": content_type, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _hang_up(self):
        self.close_connection = True
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)
