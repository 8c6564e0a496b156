"""What each call costs in a large ledger, and in a tenth of it: `python -m bench.size`."""

import argparse
import itertools
import random
import resource
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import httpx
import psycopg

import earmark
from earmark._budgets.credits.queries import ListCredits
from earmark._budgets.queries.listings import ListEnvelopes, ListHolds
from earmark._budgets.queries.planning import GetBriefing
from earmark._budgets.queries.status import ListStatuses
from earmark._budgets.queries.tree import ListBranches
from earmark._budgets.statements.rules import ListStatements
from earmark._core.values.secrets import digest_of
from earmark._features.activity.freeze_preview import PreviewFreeze
from earmark.testing import ScratchLedger
from tests.support.large_ledger import add_dead_tokens, close_earlier_months, customer, fill
from tests.support.ledgers import run_sql
from tests.support.postgres import Postgres
from tests.support.servers import serving

PAGE = 100
ROUNDS, SECONDS = 9, 2
CYCLES = 2000
INDEXES = (
    *("holds_by_branch", "holds_refunds", "holds_of_all_trees", "holds_by_actor"),
    *("holds_by_kind", "holds_unspent", "journal_by_time", "journal_by_actor", "journal_by_kind"),
)
"""Those on holds and the journal that serve these calls, and that a reserve has no use for."""
LEAF, TEAM = customer(3, 1), "org/team-3"


def calls(em, scrape, mint):
    """By name. Those that change the ledger do new work each time."""
    zones, numbers = itertools.cycle(["Asia/Tokyo", "UTC"]), itertools.count()
    spent = em.holds.list(LEAF, limit=1)[0].id
    em.book(customer(4, 1), -1)

    def ask(query):
        return lambda: em._link.run(em._ask(query))

    def search(text):
        with suppress(earmark.Invalid):  # It says how far it got.
            em.journal(text=text, limit=PAGE)

    return {
        "`status` of a customer": lambda: em.status(LEAF),
        "A page of statuses": ask(ListStatuses(None, None, PAGE)),
        "A page of envelopes": ask(ListEnvelopes("org", PAGE)),
        "A page of credits": ask(ListCredits(None, limit=PAGE)),
        "A page of statements": ask(ListStatements(None, None, PAGE)),
        "A customer's holds": lambda: em.holds.list(LEAF, limit=PAGE),
        "A page of a team's holds": lambda: em.holds.list(TEAM, limit=PAGE),
        "A page of all holds": lambda: em.holds.list(limit=PAGE),
        "The holds of a rare actor": lambda: em.holds.list("org", actor="nobody", limit=PAGE),
        "A customer's holds of a busy actor": lambda: em.holds.list(LEAF, actor="before"),
        "The root's expired holds": lambda: em.holds.list("org", state="expired", limit=PAGE),
        "The holds of a rare kind": ask(ListHolds("org", None, None, PAGE, kind="rare")),
        "A customer's briefing": ask(GetBriefing(LEAF)),
        "A customer's report": lambda: em.report(LEAF),
        "A customer's draft statement": lambda: em.statements.get(LEAF),
        "Closing a customer's month": lambda: em.statements.close(customer(5, next(numbers))),
        "A customer's time zone": lambda: em.envelopes.set(customer(6, 1), tz=next(zones)),
        "A refund after another customer's": lambda: em.holds.refund(spent, "0.01"),
        "A customer's journal": lambda: em.journal(LEAF, limit=PAGE),
        "The journal's alerts": lambda: em.journal(kind="alert", limit=PAGE),
        "The journal's last hour": lambda: em.journal(since="1h", limit=PAGE),
        "The journal of a rare actor": lambda: em.journal(actor="nobody", limit=PAGE),
        "The journal of a rare kind": lambda: em.journal(kind="freeze", limit=PAGE),
        "A search for text that no event has": lambda: search("nothing"),
        "The same for text that isn't ASCII": lambda: search("néant"),
        "Minting a token": mint,
        "What a freeze of an actor would stop": ask(PreviewFreeze("*", "before")),
        "`/metrics`": scrape,
        "The top of the dashboard's tree": ask(ListBranches(None, limit=PAGE)),
        "A page of a team's customers in it": ask(ListBranches(None, TEAM, limit=PAGE)),
        "A team's report": lambda: em.report(TEAM),
        "A team's draft statement": lambda: em.statements.get(TEAM),
        "The root's report": lambda: em.report("org"),
        "The root's draft statement": lambda: em.statements.get("org"),
    }


def median_ms(call):
    """A slow call gets fewer rounds. None if the ledger gave no answer."""
    times = []
    while len(times) < ROUNDS and sum(times) < SECONDS:
        started = time.perf_counter()
        try:
            call()
        except (earmark.Unavailable, httpx.HTTPError):
            return None
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


def change_zone(url, path):
    """Meanwhile an agent spends in that tree five times a second."""
    with ExitStack() as cleanup:
        em, agent = (cleanup.enter_context(earmark.connect(url, timeout=120)) for _ in range(2))
        started, waits = time.perf_counter(), []
        pool = cleanup.enter_context(ThreadPoolExecutor(1))
        change = pool.submit(em.envelopes.set, path, tz="Europe/Paris")
        while wait([change], timeout=0.2).not_done:
            asked = time.perf_counter()
            agent.book(LEAF, 0)
            waits.append(time.perf_counter() - asked)
        change.result()
        seconds, waits = time.perf_counter() - started, waits or [0]
    return f"{seconds:,.1f} | {statistics.median(waits):.1f} | {max(waits):.1f}"


def minter(ledger, dead):
    """A lead that has made so many tokens of one name before."""
    em = ledger.connect("before")
    secret = em.tokens.create("lead", "read:org").token
    lead = earmark.Client(em._link.under_token(digest_of(secret)), "lead")
    mint = partial(lead.tokens.create, "worker", "read:org")
    mint()
    add_dead_tokens(ledger.url, dead)
    return mint


def opened(cleanup, url, customers, months):
    started = time.perf_counter()
    fill(ledger := cleanup.enter_context(ScratchLedger(url)), customers, months)
    closed = [LEAF, TEAM, *(customer(5, number) for number in range(ROUNDS))]
    close_earlier_months(ledger, closed, customers)
    mint = minter(ledger, dead=customers)
    if url.startswith("postgresql"):
        with psycopg.connect(url, autocommit=True) as db:
            db.execute("VACUUM")  # As autovacuum would have by now.
    tables = ("envelopes", "holds", "journal")
    rows = [f"{run_sql(url, f'SELECT count(*) FROM {x}')[0][0]:,} in {x}" for x in tables]
    print(f"Rows: {', '.join(rows)}. Built in {time.perf_counter() - started:.0f} s.", flush=True)
    server = cleanup.enter_context(serving(url))
    headers = {"Authorization": f"Bearer {server.token}"}
    http = cleanup.enter_context(httpx.Client(base_url=server.url, headers=headers, timeout=60))
    em = cleanup.enter_context(earmark.connect(url, actor="bench", timeout=60))
    return calls(em, lambda: http.get("/metrics").raise_for_status(), mint)


def compare(urls, options):
    with ExitStack() as cleanup:
        sizes = zip(urls, (options.envelopes // 10, options.envelopes), strict=True)
        small, large = (opened(cleanup, url, size, options.months) for url, size in sizes)
        print("\n| Call | A tenth, ms | Full size, ms | Ratio |\n|---|--:|--:|--:|")
        for name in (name for name in small if options.only in name):
            times = median_ms(small[name]), median_ms(large[name])
            cells = ["no answer" if ms is None else f"{ms:,.1f}" for ms in times]
            ratio = f"{times[1] / times[0]:.1f}" if all(times) else ""
            print(f"| {name} | {' | '.join(cells)} | {ratio} |", flush=True)
        if options.only in "time zone":
            print("\n| New time zone | Size | Takes, s | A spend waits: median, s | Longest, s |")
            print("|---|---|--:|--:|--:|")
            for path in ("org/team-7", "org"):
                for size, url in zip(("A tenth", "Full"), urls, strict=True):
                    print(f"| {path} | {size} | {change_zone(url, path)} |", flush=True)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            print(f"\nThis process has used up to {peak / 1024:,.0f} MB.", flush=True)


def cost_of_indexes(urls, options):
    """Two equal ledgers take turns at each cycle, so that a noisy spell hits both."""
    customers, chance = options.envelopes // 10, random.Random(0)
    with ExitStack() as cleanup:
        ledgers = [cleanup.enter_context(ScratchLedger(url)) for url in urls]
        for ledger in ledgers:
            fill(ledger, customers, options.months)
        for index in INDEXES:
            run_sql(urls[1], f"DROP INDEX {index}")
        turns = [(ledger.connect("bench"), []) for ledger in ledgers]
        for _ in range(CYCLES):
            path = customer(chance.randrange(10), chance.randrange(customers // 10))
            for em, times in chance.sample(turns, 2):
                started = time.perf_counter()
                em.reserve(path, 1, kind="model").commit(1)
                times.append(time.perf_counter() - started)
    ours, without = (statistics.median(times) * 1000 for _, times in turns)
    print(f"\nA cycle takes {ours:.2f} ms, {ours / without:.3f} times as long as without")
    print(f"the indexes {', '.join(INDEXES)}.", flush=True)


def measure(store, new_url, options):
    print(f"\n{store}")
    if options.only != "cycle":
        compare([new_url(), new_url()], options)
    else:
        cost_of_indexes([new_url(), new_url()], options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envelopes", type=int, default=50_000, help="at least 1,000")
    parser.add_argument(
        "--months", type=int, default=9, help="at least 4; each adds 2 events an envelope"
    )
    parser.add_argument("--store", choices=("sqlite", "postgres"), help="only this store")
    parser.add_argument(
        "--only", default="", help='only the calls with this in their name, or "cycle"'
    )
    options = parser.parse_args()
    if options.store != "postgres":
        with tempfile.TemporaryDirectory() as folder:
            files = (str(Path(folder) / f"{n}.db") for n in itertools.count())
            measure("SQLite", lambda: next(files), options)
    if options.store != "sqlite":
        with Postgres(max_wal_size="8GB") as server:
            measure("PostgreSQL", server.new_database, options)


if __name__ == "__main__":
    main()
