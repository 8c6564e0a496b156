"""Small web servers on loopback: one that checks keys, and one that receives webhooks."""

import secrets
import threading
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


class _Mock:
    def __enter__(self):
        answer = self.answer

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("content-length") or 0))
                headers = {name.lower(): value for name, value in self.headers.items()}
                status = answer(SimpleNamespace(path=self.path, headers=headers, body=body))
                with suppress(OSError):  # The caller may have given up.
                    if status is not None:
                        self.send_response(status)
                        self.send_header("location", "/moved")
                        self.end_headers()

            do_POST = do_GET

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *outcome):
        self._server.shutdown()
        self._server.server_close()

    def _scripted(self):
        """A script's step is a status, None to hang up, or a function that returns one of those."""
        step = self.script.popleft()
        return step() if callable(step) else step


class KeyProvider(_Mock):
    """Answers 200 to a key that it has issued and not revoked, and 401 to any other."""

    def __init__(self):
        self.keys, self.rejected, self.script = set(), [], deque()

    def issue(self):
        self.keys.add(key := "sk-" + secrets.token_hex(16))
        return key

    def revoke(self, key):
        self.keys.remove(key)

    def answer(self, request):
        if self.script:
            return self._scripted()
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        key = request.headers.get("x-api-key") or bearer
        if key in self.keys or request.path == "/public":
            return 200
        self.rejected += [key] if key else []
        return 401


class Receiver(_Mock):
    def __init__(self):
        self.posts, self.script = [], deque()

    def answer(self, request):
        self.posts.append(request)
        return self._scripted() if self.script else 204
