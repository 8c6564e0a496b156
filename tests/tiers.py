"""Sorts the variants of each test into tiers. A test can also be marked `integration` or `slow`.

The quick tier runs every case of an unmarked test, with the blocking client on SQLite. The
integration tier adds its first case with one other store or client, and the first and last case of
a test that is marked `integration`. Every other variant is slow, as are seeds after the fourth.
The constants below name the folders that differ.
"""

from collections import Counter, defaultdict
from zlib import crc32

import pytest

# Here the store is what is tested, so every case runs on each store.
_ABOUT_THE_STORE = ("failures", "model", "races")
# These only translate, so CI needn't repeat them on PostgreSQL.
_FRONT_ENDS = ("cli", "dashboard", "gateway", "http", "launch", "llm", "mcp", "proxy", "unit")
# With the blocking client on SQLite, these reach each store and each client. Tests take turns.
_PAIRS_IN_CI = (("postgres", "async"), ("postgres", "async"), ("sqlite", "http"))
_SEEDS_IN_CI = 4


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    costly = [item for item in items if item.get_closest_marker("integration")]
    _sort_by_store_and_client(items)
    _keep_a_sample(costly)


def _keep_a_sample(items):
    """The first and the last. Each page of the docs is a test of its own, so all of those stay."""
    cases = defaultdict(list)
    for item in items:
        is_exempt = item.path.name == "test_docs.py" or item.path.parent.name in _ABOUT_THE_STORE
        if not (is_exempt or item.get_closest_marker("slow")):
            cases[item.path, item.originalname, _params(item).get("url")].append(item)
    for table in cases.values():
        for item in table[1:-1]:
            item.add_marker("slow")


def _sort_by_store_and_client(items):
    seen = Counter()
    for item in items:
        folder = item.path.parent.name
        params = _params(item)
        store, client = params.get("url", "sqlite"), params.get("em")
        is_plain = store == "sqlite" and client in (None, "sync")
        needs_programs = folder == "dashboard" or "postgres" in item.fixturenames
        if not is_plain or needs_programs or folder in _ABOUT_THE_STORE:
            item.add_marker("integration")
        if params.get("seed", 0) >= _SEEDS_IN_CI:
            item.add_marker("slow")
        # A writer has the whole file, so far less can overlap there.
        if folder == "races" and params.get("url") == "sqlite" and not _is_only_on(item, "sqlite"):
            item.add_marker("slow")
        if is_plain or folder in _ABOUT_THE_STORE or _is_for_postgres_alone(item, client):
            continue
        seen[variant := (item.path, item.originalname, store, client)] += 1
        if (
            seen[variant] > 1
            or (client is not None and (store, client) != _pair_in_ci(item))
            or (store == "postgres" and folder in _FRONT_ENDS)
            # Each of these starts DuckDB, so they take turns on PostgreSQL too.
            or (folder == "bills" and crc32(item.originalname.encode()) % 2)
        ):
            item.add_marker("slow")


def _params(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def _pair_in_ci(item):
    return _PAIRS_IN_CI[crc32(item.originalname.encode()) % len(_PAIRS_IN_CI)]


def _is_for_postgres_alone(item, client):
    """A test that is for PostgreSQL alone has no plain variant to run its cases."""
    return client in (None, "sync") and _is_only_on(item, "postgres")


def _is_only_on(item, store):
    return any(mark.args[:2] == ("url", [store]) for mark in item.iter_markers("parametrize"))
