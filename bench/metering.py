"""python -m bench.metering: the time that the meter adds, beside the same client without it."""

import argparse
import asyncio
import inspect
import multiprocessing
import os
import platform
import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import anthropic
import openai

import earmark
from tests.meter.callers import APIS, create
from tests.support.fake_provider import KEY, FakeProvider, Reply

WARM_UP_CALLS = 20


class Thinking:
    """A pause after a stream's first event, so that the rest doesn't arrive along with it."""

    def wait(self, at_most):
        time.sleep(0.003)


def serve(pipe):
    with FakeProvider() as provider:
        provider.behave = lambda call: Reply(hold_until=Thinking() if call.body["stream"] else None)
        pipe.send(provider.url)
        pipe.recv()


@contextmanager
def provider_url():
    """The provider has a process of its own, so that it doesn't take the client's GIL."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(theirs,), daemon=True)
    process.start()
    try:
        yield ours.recv()
    finally:
        ours.send(None)
        process.join()


def sdk_client(api, url, is_async, key=KEY):
    if api == "messages":
        kind = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic
        return kind(base_url=url, api_key=key)
    return (openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=f"{url}/v1", api_key=key)


async def answer(result):
    return await result if inspect.isawaitable(result) else result


async def time_ms(client, api, streams):
    """Until the whole reply, or until a stream's first event."""
    started = time.perf_counter()
    reply = await answer(create(client, api, stream=streams))
    step = anext if hasattr(reply, "__anext__") else next
    if streams:
        await answer(step(reply))
    elapsed = time.perf_counter() - started
    while streams and await answer(step(reply, None)) is not None:
        pass
    return elapsed * 1000


async def compare(plain, metered, api, streams, calls):
    """The two take turns call by call, so that a noisy spell hits both."""
    pairs = [
        (await time_ms(plain, api, streams), await time_ms(metered, api, streams))
        for _ in range(WARM_UP_CALLS + calls)
    ]
    before, after = map(statistics.median, zip(*pairs[WARM_UP_CALLS:], strict=True))
    return f"{before:.2f} | {after:.2f} | {after - before:.2f}"


async def report(url, em, calls):
    print("| API | Client | Until | Unmetered ms | Metered ms | Added ms |")
    print("|---|---|---|--:|--:|--:|")
    for api in APIS:
        for is_async in (False, True):
            plain = sdk_client(api, url, is_async)
            metered = earmark.meter(plain, em, "bench")
            for streams in (False, True):
                figures = await compare(plain, metered, api, streams, calls)
                kind, until = ("blocking", "async")[is_async], ("reply", "first event")[streams]
                print(f"| {api} | {kind} | {until} | {figures} |", flush=True)
            await answer(plain.close())


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200, help="figures are the median of these")
    calls = parser.parse_args(arguments).calls
    with provider_url() as url, tempfile.TemporaryDirectory() as folder:
        os.environ["EARMARK_SPOOL"] = folder
        with earmark.connect(Path(folder) / "ledger.db", actor="bench") as em:
            em.envelopes.set("bench", cap="1000000", period="month")
            print(f"{os.cpu_count()} cores, Python {platform.python_version()}, SQLite, durable.")
            print(f"Medians of {calls} calls to a provider on loopback.\n")
            asyncio.run(report(url, em, calls))


if __name__ == "__main__":
    main()
