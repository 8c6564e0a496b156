"""python -m bench.soak: a process's memory through a long spell of mixed work, with new names."""

import argparse
import asyncio
import itertools
import time

import psutil

import earmark
from tests.support.postgres import Postgres


async def work(em, numbers, until):
    while time.monotonic() < until:
        number = next(numbers)
        agent = em.acting_as(f"agent-{number % 5000}")
        async with agent.reserve("hot", "1.5", key=f"buy:{number}") as hold:
            await hold.commit(number % 3)
        if number % 4 == 0:
            await agent.act(f"mail:{number}", lambda act: act.key, claim=f"ticket/{number}")
        if number % 50 == 0:
            async with agent.delegate("hot", f"w{number}", 5) as sub:
                await agent.reserve(sub.path, 1, ttl=1)
            await agent.status("hot")


async def soak(url, minutes):
    numbers, process = itertools.count(), psutil.Process()
    async with earmark.aconnect(url, actor="soak") as em:
        await em.envelopes.set("hot", cap=10**12, period="hour")
        print("| Minute | Jobs so far | MB |\n|--:|--:|--:|")
        for minute in range(1, minutes + 1):
            until = time.monotonic() + 60
            await asyncio.gather(*(work(em, numbers, until) for _ in range(16)))
            megabytes = process.memory_info().rss / 2**20
            print(f"| {minute} | {next(numbers):,} | {megabytes:.1f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=10)
    with Postgres() as postgres:
        asyncio.run(soak(postgres.new_database(), parser.parse_args().minutes))
