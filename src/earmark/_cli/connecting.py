"""Opens the ledger for a command, and reaches the operations that have no public method."""

import getpass
import os
from datetime import datetime
from typing import TypeVar

from earmark._cli.options import Common
from earmark._client.clients import Client, connect
from earmark._client.link import Link
from earmark._rules.base import Command, Query
from earmark._values.times import to_datetime
from earmark.errors import Invalid, Unavailable

T = TypeVar("T")


def open_ledger(common: Common, *, even_if_down: bool = False) -> Client:
    """With `even_if_down`, an outage is left for the calls to meet. A wrong address never is."""
    actor = _actor(common)
    try:
        return connect(common.url, actor=actor)
    except Unavailable:
        if not even_if_down:
            raise
        return Client(Link(common.url, None), actor)


def ask(em: Client, query: Query[T]) -> T:
    return em._link.query(query, em.actor)


def send(em: Client, command: Command[T]) -> T:
    return em._link.run(em._send(command))


def address(em: Client) -> str:
    """Without its password."""
    return em._link.engine.address


def now(em: Client) -> datetime:
    """By the store's clock."""
    return to_datetime(em._link.engine.store_time())


def _actor(common: Common) -> str:
    if common.actor is not None:
        return common.actor
    try:
        return os.environ.get("EARMARK_ACTOR") or getpass.getuser()
    except (KeyError, OSError, ImportError):  # Such as a container's user, who has only a number.
        raise Invalid(
            "Say who is acting: pass --actor, or set EARMARK_ACTOR.", field="actor"
        ) from None
