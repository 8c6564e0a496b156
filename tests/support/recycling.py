"""Empty ledgers for tests, which are far quicker to copy or to empty than to migrate."""

import secrets
from contextlib import contextmanager
from itertools import count

import psycopg

import earmark
from earmark._core.stores.base import FORMAT
from earmark._features.maintenance.copying import tables
from tests.support.ledgers import run_sql
from tests.support.waiting import until

_CATALOGS = ("pg_class", "pg_trigger", "pg_namespace", "pg_constraint", "pg_publication")
_VERSIONS = " UNION ALL ".join(f"SELECT xmin::text FROM {c} WHERE oid > 16383" for c in _CATALOGS)
_SHAPE = f"""SELECT ARRAY({_VERSIONS} ORDER BY 1),
    (SELECT count(*) FROM pg_attribute WHERE attrelid > 16383 AND NOT attisdropped),
    (SELECT count(*) FROM pg_db_role_setting), (SELECT count(*) FROM pg_replication_slots)"""
_END_CONNECTIONS = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s"
_TABLES = [*tables().keys() - {"counters"}, "counters_written", "counters_added"]
_EMPTY = f"""SET search_path = earmark; {"".join(f"DELETE FROM {name};" for name in _TABLES)}
    DELETE FROM ledger; SELECT setval('journal_seq_seq', 1, false);
    INSERT INTO ledger (id, format) VALUES (md5(gen_random_uuid()::text), {FORMAT})"""


class LedgerFiles:
    def __init__(self, folder):
        earmark.connect(original := folder / "ledger.db", actor="test").close()
        [[self._id]] = run_sql(str(original), "SELECT id FROM ledger")
        self._content = original.read_bytes()

    def write(self, path):
        """An empty ledger with an id of its own."""
        path.write_bytes(self._content.replace(self._id.encode(), secrets.token_hex(16).encode()))
        return str(path)


class Recycler:
    def __init__(self, postgres):
        self._postgres, self._spare = postgres, None
        self._admin = psycopg.connect(postgres.url(), autocommit=True)
        self._names = (f"recycled_{number}" for number in count())

    @contextmanager
    def empty_ledger(self):
        url, shape = self._spare or self._new()
        self._spare = None
        yield url
        try:
            url = self._renamed(url)
            with psycopg.connect(url, autocommit=True) as db:
                if db.execute(_SHAPE).fetchone() != shape:
                    raise psycopg.DataError("The test changed more than rows.")
                db.execute(_EMPTY)
            self._spare = url, shape
        except psycopg.Error:
            self._postgres.drop(url)

    def close(self):
        self._admin.close()

    def _renamed(self, url):
        """So that no client which the test left behind finds it."""
        old, new = url.rpartition("/")[2], next(self._names)
        # The server would wait for them too, but in steps of 100 ms.
        until(lambda: not self._admin.execute(_END_CONNECTIONS, [old]).fetchall())
        self._admin.execute(f"ALTER DATABASE {old} RENAME TO {new}")
        return self._postgres.url(new)

    def _new(self):
        url = self._postgres.new_database(in_english=True)
        earmark.connect(url, actor="test").close()
        with psycopg.connect(url) as db:
            return url, db.execute(_SHAPE).fetchone()
