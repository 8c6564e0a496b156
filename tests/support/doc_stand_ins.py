"""The user's own functions, which the examples in the docs call."""

from types import SimpleNamespace


def launch(client_token):
    return SimpleNamespace(total="1650")
