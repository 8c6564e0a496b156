"""The user's own functions, which the examples in the docs call."""

from types import SimpleNamespace


def launch(client_token):
    return SimpleNamespace(total="1650")


class Mailer:
    def __init__(self):
        self._sent = []

    def send(self, body, idempotency_key=None):
        self._sent.append(idempotency_key)
        return f"message-{len(self._sent)}"

    def find(self, idempotency_key):
        return idempotency_key in self._sent


mailer = Mailer()
