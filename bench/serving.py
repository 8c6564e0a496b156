"""One `earmark serve` process, called over a connection per caller as any language would."""

import asyncio
import json
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

from bench.contenders import Earmark
from bench.load import peak_mb


@contextmanager
def server_process(ledger, *options):
    """Yields the process and its address."""
    command = [sys.executable, "-m", "earmark", "serve", "--url", ledger, "--port", "0", "--json"]
    with subprocess.Popen([*command, *options], stdout=subprocess.PIPE) as process:
        try:
            yield process, json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()


class Served(Earmark):
    """Each caller has a token of its own, and sends one request per reserve and per commit."""

    @contextmanager
    def running(self):
        with self._connect() as em:
            em.tokens.create("operator", "admin")  # Or the server would leave a file with one.
        with server_process(self._url) as (process, self._address):
            self._pid = process.pid
            yield

    def peak_mb(self, of_callers):
        return peak_mb(self._pid)

    async def async_caller(self, actor):
        address = urlsplit(self._address)
        head = f"Host: {address.netloc}\r\nAuthorization: Bearer {self._token(actor)}\r\n"
        # By hand, since an HTTP library would take more of the two cores than the server does.
        reader, writer = await asyncio.open_connection(address.hostname, address.port)

        async def post(route, fields):
            body = json.dumps(fields)
            start = f"POST /v1/{route} HTTP/1.1\r\n{head}Content-Length: {len(body)}\r\n\r\n"
            writer.write((start + body).encode())
            headers = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(headers.split(b"content-length:")[1].split()[0]))
            if not headers.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(answer)
            return json.loads(answer)

        async def cycle():
            hold = await post("reserve", {"envelope": "hot", "amount": "1"})
            await post("commit", {"id": hold["id"], "actual": "1"})

        return cycle

    def _token(self, actor):
        self._operator = getattr(self, "_operator", None) or self._connect()
        return self._operator.tokens.create(actor, "spend:hot").token


class ServedToPython(Served):
    """The callers share one client, which batches."""

    async def async_caller(self, actor):
        import earmark

        self._client = self._client or await earmark.aconnect(
            self._address, token=self._token(actor)
        )
        return await Earmark.async_caller(self, self._client.actor)
