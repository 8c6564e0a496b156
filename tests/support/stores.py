"""Picks one kind of store for a test, or takes a store away."""

from pathlib import Path

import pytest

from tests.support.ledgers import run_sql

on_postgres = pytest.mark.parametrize("url", ["postgres"], indirect=True)
on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


def is_postgres(url):
    return url.startswith("postgresql:")


def destroy_ledger(url):
    if is_postgres(url):
        run_sql(url, "DROP SCHEMA earmark CASCADE")
    else:
        for ending in ("", "-wal", "-shm"):
            Path(url + ending).unlink(missing_ok=True)
