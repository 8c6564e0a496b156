"""Drives a contender from fresh processes, and collects what each caller saw."""

import asyncio
import multiprocessing
import statistics
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

WARM_UP_SECONDS = 0.5


@dataclass(frozen=True)
class Shape:
    name: str
    processes: int = 1
    callers: int = 1
    is_async: bool = False


@dataclass(frozen=True)
class Outcome:
    per_second: float
    p50_ms: float
    p99_ms: float
    peak_mb: float
    least_share: float
    """The slowest process's part of the work, where 1 is its fair share."""


def measure(contender, shape, seconds):
    contender.prepare()
    with contender.running():
        return _measure(contender, shape, seconds)


def _measure(contender, shape, seconds):
    context = multiprocessing.get_context("spawn")
    barrier, results = context.Barrier(shape.processes), context.Queue()
    workers = [
        context.Process(target=_process, args=(contender, shape, n, seconds, barrier, results))
        for n in range(shape.processes)
    ]
    for worker in workers:
        worker.start()
    try:
        timings, cycles, memory = zip(
            *(results.get(timeout=seconds + 60) for _ in workers), strict=True
        )
    finally:
        for worker in workers:
            worker.kill()
            worker.join()
    if sum(cycles) != contender.cycles_recorded():
        raise RuntimeError("The store holds another number of cycles than the callers finished.")
    latencies = [each for timing in timings for each in timing]
    percentiles = statistics.quantiles(latencies, n=100)
    return Outcome(
        per_second=len(latencies) / seconds,
        p50_ms=percentiles[49] * 1000,
        p99_ms=percentiles[98] * 1000,
        peak_mb=contender.peak_mb(max(memory)),
        least_share=min(map(len, timings)) * len(timings) / len(latencies),
    )


class _Stopwatch:
    def __init__(self, seconds):
        self._opens = time.perf_counter() + WARM_UP_SECONDS
        self._closes = self._opens + seconds
        self.latencies, self.cycles = [], []

    def laps(self):
        cycles, started = 0, time.perf_counter()
        while started < self._closes:
            yield
            cycles, ended = cycles + 1, time.perf_counter()
            if self._opens <= ended < self._closes:
                self.latencies.append(ended - started)
            started = ended
        self.cycles.append(cycles)


def _process(contender, shape, number, seconds, barrier, results):
    actors = [f"agent-{number}-{n}" for n in range(shape.callers)]
    if shape.is_async:
        watch = asyncio.run(_tasks(contender, actors, seconds, barrier))
    else:
        watch = _threads(contender, actors, seconds, barrier)
    results.put((watch.latencies, sum(watch.cycles), peak_mb()))


def _threads(contender, actors, seconds, barrier):
    def call(cycle):
        def loop():
            for _ in watch.laps():
                cycle()

        contender.around(loop)

    threads = [threading.Thread(target=call, args=(contender.caller(a),)) for a in actors]
    barrier.wait()
    watch = _Stopwatch(seconds)
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return watch


async def _tasks(contender, actors, seconds, barrier):
    async def call(cycle):
        async def loop():
            for _ in watch.laps():
                await cycle()

        await contender.async_around(loop)

    cycles = [await contender.async_caller(actor) for actor in actors]
    barrier.wait()
    watch = _Stopwatch(seconds)
    await asyncio.gather(*map(call, cycles))
    return watch


def peak_mb(pid="self"):
    if sys.platform == "linux":  # There, ru_maxrss would include the parent's peak.
        return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    if pid != "self":
        return float("nan")
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
