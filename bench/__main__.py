"""python -m bench: earmark beside hand-written SQL, on a PostgreSQL server of its own."""

import argparse
import itertools
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from dataclasses import astuple
from pathlib import Path

from bench.contenders import Baseline, Earmark, EarmarkDelegated
from bench.load import Outcome, Shape, measure
from tests.support.postgres import Postgres

ONE = Shape("1 caller")
TASKS = Shape("64 async callers", callers=64, is_async=True)
THREADS = Shape("64 threads", callers=64)
PROCESSES = Shape("8 processes", processes=8)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="length of one measurement")
    parser.add_argument("--rounds", type=int, default=3, help="figures are the median of these")
    parser.add_argument("--only", default="", help="only the loads whose name has this in it")
    options = parser.parse_args()
    with Postgres() as postgres, tempfile.TemporaryDirectory() as folder:
        os.environ["EARMARK_SPOOL"] = folder
        files = (str(Path(folder) / f"{n}.db") for n in itertools.count())
        print(f"{os.cpu_count()} cores, Python {platform.python_version()}, durability on.")
        print(f"Medians of {options.rounds} rounds of {options.seconds:g} s.\n")
        print("| Load | Contender | Per second | Ratio | p50 ms | p99 ms | Peak MB | Least share |")
        print("|---|---|--:|--:|--:|--:|--:|--:|")
        for shape in (ONE, TASKS, THREADS, PROCESSES):
            contenders = {
                "baseline": lambda: Baseline(postgres.new_database()),
                "earmark": lambda: Earmark(postgres.new_database()),
                "earmark, delegated": lambda: EarmarkDelegated(postgres.new_database()),
                "earmark on SQLite": lambda: Earmark(next(files)),
            }
            if shape is not PROCESSES:
                del contenders["earmark, delegated"]
            if options.only in shape.name:
                compare(shape, contenders, options)
        if options.only in "start-up":
            print(f"\n`import earmark`: {start_up_ms('pass'):.0f} ms. With a first connect to a")
            first_use = f"earmark.connect({next(files)!r}, actor='bench')"
            print(f"file, which loads the rest: {start_up_ms(first_use):.0f} ms.")


def compare(shape, contenders, options):
    """The first contender is the baseline. They take turns, so that a noisy spell hits all."""
    rounds = [
        {name: measure(make(), shape, options.seconds) for name, make in contenders.items()}
        for _ in range(options.rounds)
    ]
    baseline = next(iter(contenders))
    for name in contenders:
        middle = Outcome(
            *map(statistics.median, zip(*(astuple(r[name]) for r in rounds), strict=True))
        )
        ratio = statistics.median(r[name].per_second / r[baseline].per_second for r in rounds)
        share = f"{middle.least_share:.2f}" if shape.processes > 1 else ""
        print(
            f"| {shape.name} | {name} | {middle.per_second:,.0f} | {ratio:.2f} "
            f"| {middle.p50_ms:.1f} | {middle.p99_ms:.1f} | {middle.peak_mb:.0f} | {share} |",
            flush=True,
        )


def start_up_ms(then):
    code = (
        "from time import perf_counter as now; started = now(); import earmark; "
        f"{then}; print(now() - started)"
    )
    runs = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(7)]
    return statistics.median(runs) * 1000


if __name__ == "__main__":
    main()
