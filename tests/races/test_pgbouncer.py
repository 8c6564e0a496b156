"""Behind PgBouncer in transaction mode, with fewer server connections than clients."""

import time

import psycopg

import earmark
from tests.support.pgbouncer import PgBouncer
from tests.support.spenders import committed_ids, merged, spend_one, spend_until_refused
from tests.support.stores import on_postgres
from tests.support.waiting import in_background

pytestmark = on_postgres

SESSION = """SELECT
    ARRAY(SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name'),
    (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
    (SELECT count(*) FROM pg_cursors WHERE name <> ''),
    (SELECT count(*) FROM pg_listening_channels())"""


def test_eight_processes_on_two_connections_spend_exactly_the_cap(url, postgres, processes):
    with PgBouncer(postgres, default_pool_size=2, server_round_robin=1) as bouncer:
        pooled = bouncer.in_front_of(url)
        with earmark.connect(pooled, actor="lead") as em:
            em.envelopes.set("team", cap=120)
            paths = ["team", em.delegate("team", "sub", 50).path] * 4

            ids = merged(processes.race(spend_until_refused, [(pooled, path) for path in paths]))

            assert len(ids) == em.status("team").spent == 120
            assert committed_ids(em) == ids
            assert em.audit().problems == []


def test_the_next_user_of_a_connection_finds_it_as_it_was(url, postgres):
    with PgBouncer(postgres, default_pool_size=1) as bouncer:
        pooled = bouncer.in_front_of(url)
        with (
            psycopg.connect(pooled, autocommit=True) as other,
            earmark.connect(pooled, actor="lead") as em,
        ):
            em.envelopes.set("team")
            spend_one(em, "team")
            assert em.audit().ok

            assert other.execute(SESSION).fetchone() == ([], 0, 0, 0)


def test_connecting_waits_for_a_busy_pool(url, postgres):
    with PgBouncer(postgres, default_pool_size=1) as bouncer:
        pooled = bouncer.in_front_of(url)
        earmark.connect(pooled, actor="first").close()  # Leaves its prepared statements behind.
        with psycopg.connect(pooled) as other:
            other.execute("SELECT")
            connecting = in_background(earmark.connect, pooled, actor="second")
            time.sleep(1.5)  # Longer than `connect` goes on retrying, far less than its timeout.

        with connecting.result() as em:
            assert em.envelopes.list() == []
