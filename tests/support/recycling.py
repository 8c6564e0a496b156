"""Empties a ledger's database for the next test, which is far quicker than making another."""

from contextlib import contextmanager

import psycopg

import earmark
from earmark._stores.base import FORMAT
from earmark._upkeep.copying import tables

_CATALOGS = ("pg_class", "pg_trigger", "pg_namespace", "pg_constraint", "pg_publication")
_VERSIONS = " UNION ALL ".join(f"SELECT xmin::text FROM {c} WHERE oid > 16383" for c in _CATALOGS)
_SHAPE = f"""SELECT ARRAY({_VERSIONS} ORDER BY 1),
    (SELECT count(*) FROM pg_attribute WHERE attrelid > 16383 AND NOT attisdropped),
    (SELECT count(*) FROM pg_db_role_setting), (SELECT count(*) FROM pg_replication_slots)"""
_END_OTHERS = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()"""
_EMPTY = f"""SET search_path = earmark; {"".join(f"DELETE FROM {name};" for name in tables())}
    DELETE FROM ledger; SELECT setval('journal_seq_seq', 1, false);
    INSERT INTO ledger (id, format) VALUES (md5(gen_random_uuid()::text), {FORMAT})"""


class Recycler:
    def __init__(self, postgres):
        self._postgres, self._spare = postgres, None

    @contextmanager
    def empty_ledger(self):
        url, shape = self._spare or self._new()
        self._spare = None
        yield url
        try:
            with psycopg.connect(url, autocommit=True) as db:
                db.execute(_END_OTHERS)
                if db.execute(_SHAPE).fetchone() != shape:
                    raise psycopg.DataError("The test changed more than rows.")
                db.execute(_EMPTY)
            # Under a new name, so that no client which the test left behind finds it.
            self._spare = self._postgres.renamed(url), shape
        except psycopg.Error:
            self._postgres.drop(url)

    def _new(self):
        url = self._postgres.new_database()
        earmark.connect(url, actor="test").close()
        with psycopg.connect(url) as db:
            return url, db.execute(_SHAPE).fetchone()
