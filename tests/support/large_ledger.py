"""A ledger with many customers and a long history, made in SQL from a few real ones."""

import sqlite3
from contextlib import closing, contextmanager
from datetime import timedelta

from tests.support.ledgers import run_sql
from tests.support.stores import is_postgres

_NUMBER = "printf('%05d', n)", "lpad(n::text, 5, '0')"
_SECONDS_LATER = "{} + n * 1000000", "{} + n * interval '1 second'"
_TIMES = {"holds": "granted_at", "journal": "at", "credits": "granted_at"}
_OWNERS = {
    "envelopes": "path",
    "journal": "subject",
    **dict.fromkeys(("holds", "counters", "credits", "credit_balances"), "envelope"),
    **dict.fromkeys(("credit_draws", "statements"), "envelope"),
}


def customer(team, number):
    return f"org/team-{team}/customer-{number:05}"


def fill(ledger, customers, months, teams=10):
    """Each customer gets a credit, a statement, and a hold of 1 in each month up to this one."""
    firsts = [customer(team, 0) for team in range(teams)]
    ledger.clock.set("2025-01-10T00:00:00Z")
    em = ledger.connect("before")
    em.envelopes.set("org", cap=10**9, period="month")
    for team, path in enumerate(firsts):
        em.envelopes.set(f"org/team-{team}", cap=10**8, period="month")
        em.envelopes.set(path, cap=10**6, period="month")
        em.credits.grant(path, 5, key=path)
    for month in range(months):
        ledger.clock.set(f"{2025 + month // 12}-{month % 12 + 1:02}-10T00:00:00Z")
        for path in firsts:
            em.reserve(path, 1).commit(1)
            if month == 1:
                em.statements.close(path)
    ledger.clock.advance("7d")
    each = customers // teams
    for table in _OWNERS if each > 1 else ():
        with _indexed_afterwards(ledger.url, table):
            _copy(ledger.url, table, each)
    above = "envelope NOT LIKE '%customer%'"
    run_sql(ledger.url, f"UPDATE counters SET spent = spent * {each} WHERE {above}")
    if is_postgres(ledger.url):
        run_sql(ledger.url, "ANALYZE")


def close_earlier_months(ledger, paths, customers):
    """Up to the month before last, as if that had been done before the latest month's events."""
    em, month = ledger.connect("before"), ledger.clock.now - timedelta(days=61)
    [[last]] = run_sql(ledger.url, "SELECT max(seq) FROM journal")
    for path in paths:
        em.statements.close(path, "2025-01")
        em.statements.close(path, f"{month:%Y-%m}")
    listed = ", ".join(f"'{path}'" for path in paths)
    seq = last - 2 * customers
    run_sql(ledger.url, f"UPDATE statements SET seq = {seq} WHERE envelope IN ({listed})")


@contextmanager
def _indexed_afterwards(url, table):
    listed = (
        f"SELECT name, sql FROM sqlite_master WHERE tbl_name = '{table}' AND sql LIKE 'CREATE I%'",
        f"""SELECT indexname, indexdef FROM pg_indexes
        WHERE tablename = '{table}' AND indexdef LIKE 'CREATE INDEX%'""",
    )[is_postgres(url)]
    indexes = dict(run_sql(url, listed))
    if indexes:
        _run_in_bulk(url, [f"DROP INDEX {name}" for name in indexes])
    yield
    if indexes:
        _run_in_bulk(url, indexes.values())


def _run_in_bulk(url, statements):
    if is_postgres(url):
        settings = "SET synchronous_commit = off; SET maintenance_work_mem = '1GB'"
        run_sql(url, "; ".join([settings, "SET work_mem = '256MB'", *statements]))
        return
    with closing(sqlite3.connect(url)) as db:
        settings = "PRAGMA synchronous = OFF; PRAGMA cache_size = -200000"
        db.executescript("; ".join([settings, *statements]))


def _copy(url, table, count):
    store = is_postgres(url)
    listed = (
        f"SELECT name, lower(type) FROM pragma_table_info('{table}')",
        f"""SELECT column_name, data_type FROM information_schema.columns
        WHERE table_schema = 'earmark' AND table_name = '{table}'""",
    )[store]
    columns = {
        name: kind for name, kind in run_sql(url, listed) if (table, name) != ("journal", "seq")
    }

    def copied(name, kind):
        if name == _TIMES.get(table):
            return _SECONDS_LATER[store].format(name)
        if name in ("id", "ref"):
            return f"{name} || n"
        if name == "credits":
            return f"""CAST(replace(CAST(credits AS text), '"]', n || '"]') AS {kind})"""
        if name in (_OWNERS[table], "home", "data", "body"):
            text = f"replace(CAST({name} AS text), '-00000', '-' || {_NUMBER[store]})"
            return f"CAST({text} AS {kind})"
        return name

    target = "counters_written" if store and table == "counters" else table
    copy = f"""INSERT INTO {target} ({", ".join(columns)})
        WITH RECURSIVE numbers (n) AS (
            SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {count}
        )
        SELECT {", ".join(copied(*column) for column in columns.items())}
        FROM {table} CROSS JOIN numbers WHERE {_OWNERS[table]} LIKE '%-00000'"""
    if table == "journal":  # A month at a time, which spares sorting them all.
        months = run_sql(url, "SELECT min(seq), max(seq) FROM journal GROUP BY at ORDER BY at")
        parts = [f"{copy} AND seq BETWEEN {a} AND {b} ORDER BY n, seq" for a, b in months]
    _run_in_bulk(url, parts if table == "journal" else [copy])


def add_dead_tokens(url, count):
    """So many expired copies of each token."""
    run_sql(
        url,
        f"""WITH RECURSIVE copies(n) AS (SELECT 1 UNION SELECT n + 1 FROM copies WHERE n < {count})
        INSERT INTO tokens SELECT id || n, digest, actor, allow, note, ancestors, delegations,
            created_by, created_at, created_at, NULL FROM tokens, copies""",
    )
