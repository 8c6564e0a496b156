"""A read of a whole ledger as it stood at one moment, however long that takes."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from earmark._engine.transaction import Transaction, Workspace
from earmark._rules.base import Caller
from earmark._stores.base import Blocked, Connection, Interrupted, Loaded, Store, Unusable
from earmark.errors import Invalid, Unavailable

LONGEST_SECONDS = 24 * 3600
_CONNECT_SECONDS = 10


@contextmanager
def connected(store: Store) -> Iterator[Connection]:
    try:
        with closing(store.connect(time.monotonic() + _CONNECT_SECONDS)) as connection:
            yield connection
    except Unusable as error:
        raise Invalid(str(error), field="url") from None
    except (Interrupted, Blocked) as error:
        why = str(error) or "it is locked"
        raise Unavailable(f"A store gave no answer ({why}). Check on it and try again.") from None


@contextmanager
def snapshot(store: Store) -> Iterator[Transaction]:
    with connected(store) as connection:
        header = connection.begin_snapshot(time.monotonic() + _CONNECT_SECONDS)
        connection.allow_until(time.monotonic() + LONGEST_SECONDS)
        yield Transaction(Workspace(connection, Loaded(header, [], {})), Caller("", "", 0))
        connection.end_snapshot()
