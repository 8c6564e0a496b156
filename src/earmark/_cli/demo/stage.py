"""What every story plays on: a scratch ledger, pretend providers and agent processes."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from earmark._cli.demo.agents import Agent
from earmark._cli.demo.provider import Provider
from earmark._client.clients import Client, connect
from earmark.errors import Invalid


class Stage:
    def __init__(self, url: str, folder: Path, em: Client) -> None:
        self.em = em
        """The operator's client, for setting a story up and reading its outcome."""
        self.url, self._folder = url, folder
        self._cast: dict[str, Agent] = {}

    def agents(self, *names: str) -> list[Agent]:
        """An agent keeps its process from story to story, since starting one is slow."""
        for name in names:
            if name not in self._cast:
                self._cast[name] = Agent(name, self.url)
        return [self._cast[name] for name in names]

    def new_folder(self) -> Path:
        return Path(mkdtemp(dir=self._folder))

    def new_provider(self) -> Provider:
        return Provider(self.new_folder())

    def pids(self) -> dict[str, int | None]:
        return {name: agent.pid for name, agent in self._cast.items()}

    def close(self) -> None:
        for agent in self._cast.values():
            agent.dismiss()
        for agent in self._cast.values():
            agent.wait_until_gone()


@contextmanager
def open_stage(url: str | None) -> Iterator[Stage]:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="earmark-demo-")))
        # Connecting delivers what the spool holds, and the user's must be left alone.
        cleanup.enter_context(_variable("EARMARK_SPOOL", str(folder / "spool")))
        cleanup.enter_context(_variable("EARMARK_VAULT_KEY", secrets.token_hex(32)))
        if url is None:
            url = str(folder / "ledger.db")
        em = cleanup.enter_context(connect(url, actor="operator"))
        if em.journal(limit=1):
            raise Invalid(
                "This ledger is in use, and the demo would book made-up spend in it. "
                "Give an empty one, or leave --url out for a temporary file.",
                field="url",
            )
        stage = Stage(url, folder, em)
        cleanup.callback(stage.close)
        yield stage


@contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value  # The agents inherit it.
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before
