"""How a story looks in the terminal."""

from decimal import Decimal

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from earmark._cli.demo.agents import Agent

_WIDTH = 80  # Longer lines are hard to read, however wide the terminal is.
_COLOURS = ("cyan", "magenta", "blue", "yellow")


def money(amount: Decimal) -> str:
    return f"{amount:,f}"


class Narrator:
    """Without a console it is silent."""

    def __init__(self, console: Console | None) -> None:
        self._console = console
        self._colours: dict[str, str] = {}

    def scene(self, title: str, setting: str) -> None:
        self._show(Text.assemble("\n", (title, "bold underline"), "\n", setting))

    def aside(self, words: str) -> None:
        self._show(Text(words, "dim"))

    def action(self, agent: Agent, words: str, *, quote: str | None = None) -> None:
        """What an agent did. `quote` is a message of earmark's own that it read."""
        fresh_colour = _COLOURS[len(self._colours) % len(_COLOURS)]
        colour = self._colours.setdefault(agent.name, fresh_colour)
        row = Table.grid(padding=(0, 2))
        row.add_column(min_width=20, no_wrap=True)
        row.add_column(overflow="fold")
        row.add_row(
            Text.assemble((f"{agent.name:9}", colour), (f"pid {agent.pid}", "dim")), Text(words)
        )
        if quote is not None:
            row.add_row("", Text(f'"{quote}"', "italic"))
        self._show(Padding(row, (0, 0, 0, 2), expand=False))

    def verdict(self, words: str, *, good: bool) -> None:
        self._show(Text(f"=> {words}", "bold green" if good else "bold red"))

    def _show(self, what: RenderableType) -> None:
        if self._console is not None:
            self._console.print(what, width=min(_WIDTH, self._console.width))
