"""EC2 on loopback, with what moto lacks: client tokens, slow shutdowns, and late listing."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl

REGION = "us-east-1"
NO_REAL_AWS = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": REGION,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_MAX_ATTEMPTS": "1",
}


class _Refusal(Exception):
    pass


class FakeEC2:
    def __init__(self):
        self.instances, self._tokens = {}, {}
        self.lists_new_ones = self.ends_at_once = self.answers_launches = True
        self.denies, self.protected = set(), set()
        self.during_launch = lambda: None
        self._lock = threading.RLock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.ec2 = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.environment = NO_REAL_AWS | {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ENDPOINT_URL_EC2": self.url,
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *outcome):
        self._server.shutdown()
        self._server.server_close()

    def states(self):
        return [instance.state for instance in self.instances.values()]

    def answer(self, form):
        action = form["Action"]
        if action in self.denies:
            raise _Refusal("UnauthorizedOperation")
        if action == "RunInstances":
            self.during_launch()
        with self._lock:
            return f"<{action}Response>{getattr(self, f'_{action}')(form)}</{action}Response>"

    def _RunInstances(self, form):
        token = form["ClientToken"]
        if len(token) > 64 or not token.isascii():
            raise _Refusal("InvalidParameterValue")
        if token not in self._tokens:
            tags = {v: form[k[:-3] + "Value"] for k, v in form.items() if k.endswith(".Key")}
            ids = [f"i-{len(self.instances) + n:017x}" for n in range(int(form["MaxCount"]))]
            for id in ids:
                self.instances[id] = SimpleNamespace(state="running", tags=tags, token=token)
            self._tokens[token] = form, ids
        first, ids = self._tokens[token]
        if first != form:
            raise _Refusal("IdempotentParameterMismatch")
        return self._listed(ids)

    def _DescribeInstances(self, form):
        tag, value = form["Filter.1.Name"].removeprefix("tag:"), form["Filter.1.Value.1"]
        ids = [id for id, each in self.instances.items() if each.tags.get(tag) == value]
        listed = self._listed(ids if self.lists_new_ones else [])
        return f"<reservationSet><item>{listed}</item></reservationSet>"

    def _TerminateInstances(self, form):
        ids = [value for name, value in form.items() if name.startswith("InstanceId.")]
        if self.protected.intersection(ids):
            raise _Refusal("OperationNotPermitted")
        for id in ids:
            self.instances[id].state = "terminated" if self.ends_at_once else "shutting-down"
        return ""

    def _listed(self, ids):
        item = (
            "<item><instanceId>{}</instanceId><instanceState><name>{}</name></instanceState></item>"
        )
        items = "".join(item.format(id, self.instances[id].state) for id in ids)
        return f"<instancesSet>{items}</instancesSet>"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        try:
            status, body = 200, self.server.ec2.answer(form)
        except _Refusal as code:
            error = f"<Error><Code>{code}</Code><Message>a private detail</Message></Error>"
            status, body = 400, f"<Response><Errors>{error}</Errors></Response>"
        if form["Action"] != "RunInstances" or self.server.ec2.answers_launches:
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass
