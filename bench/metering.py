"""python -m bench.metering: the time that the meter and the gateway add to a model call."""

import argparse
import asyncio
import inspect
import multiprocessing
import os
import platform
import secrets
import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import anthropic
import openai

import earmark
from bench.serving import server_process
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


@contextmanager
def gateway_to(url, em, ledger):
    """Yields a way to make an SDK's client for `earmark serve`, which has its own process."""
    config = ledger.with_name("earmark.toml")
    table = f'url = "{url}"\ncredential = "provider"\n'
    config.write_text(f"[gateway.openai]\n{table}[gateway.anthropic]\n{table}")
    em.credentials.put("provider", KEY)
    em.tokens.create("operator", "admin")  # Or the server would leave a file with one.
    token = em.tokens.create("agent", "call:bench").token
    with server_process(ledger, "--config", config) as (_, address):

        def client(api, is_async):
            upstream = "anthropic" if api == "messages" else "openai"
            return sdk_client(api, f"{address}/gateway/{upstream}", is_async, token)

        yield client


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


async def compare(clients, api, streams, calls):
    """They take turns call by call, so that a noisy spell hits both."""
    turns = [
        [await time_ms(client, api, streams) for client in clients]
        for _ in range(WARM_UP_CALLS + calls)
    ]
    plain, *others = map(statistics.median, zip(*turns[WARM_UP_CALLS:], strict=True))
    return " | ".join(f"{ms:.2f}" for ms in (plain, *(each - plain for each in others)))


async def report(url, em, through_gateway, calls):
    print("| API | Client | Until | Unmetered ms | Meter adds | Gateway adds |")
    print("|---|---|---|--:|--:|--:|")
    for api in APIS:
        for is_async in (False, True):
            plain = sdk_client(api, url, is_async)
            served = through_gateway(api, is_async)
            clients = plain, earmark.meter(plain, em, "bench"), served
            for streams in (False, True):
                figures = await compare(clients, api, streams, calls)
                kind, until = ("blocking", "async")[is_async], ("reply", "first event")[streams]
                print(f"| {api} | {kind} | {until} | {figures} |", flush=True)
            await answer(plain.close())
            await answer(served.close())


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200, help="figures are the median of these")
    calls = parser.parse_args(arguments).calls
    with provider_url() as url, tempfile.TemporaryDirectory() as folder:
        os.environ["EARMARK_SPOOL"] = folder
        os.environ["EARMARK_VAULT_KEY"] = secrets.token_hex(32)
        ledger = Path(folder) / "ledger.db"
        with earmark.connect(ledger, actor="bench") as em, gateway_to(url, em, ledger) as gateway:
            em.envelopes.set("bench", cap="1000000", period="month")
            print(f"{os.cpu_count()} cores, Python {platform.python_version()}, SQLite, durable.")
            print(f"Medians of {calls} calls to a provider on loopback.\n")
            asyncio.run(report(url, em, gateway, calls))


if __name__ == "__main__":
    main()
