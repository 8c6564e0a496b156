"""The table of commands, and the parsing of a command line."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name

from cyclopts import (
    App,
    CycloptsError,
    Group,
    MissingArgumentError,
    Parameter,
    UnknownOptionError,
    UnusedCliTokensError,
)

from earmark._cli.terminal import stdout
from earmark._values.names import quoted
from earmark.errors import Invalid

# By their heading in the help. Each is a function in `commands` that returns its exit status,
# or None for 0.
COMMANDS = {
    "Set budgets": {
        "envelope set": "envelopes:set_envelope",
        "envelope top-up": "envelopes:top_up",
        "apply": "apply:apply",
        "freeze": "freezes:freeze",
        "thaw": "freezes:thaw",
    },
    "Spend": {
        "reserve": "spending:reserve",
        "commit": "spending:commit",
        "release": "spending:release",
        "extend": "spending:extend",
        "book": "spending:book",
        "adjust": "spending:adjust",
        "delegate": "delegations:delegate",
        "close": "delegations:close",
    },
    "Look": {
        "status": "status:status",
        "holds": "holds:holds",
        "freezes": "freezes:freezes",
        "log": "log:log",
        "report": "report:report",
    },
    "Maintain": {
        "audit": "upkeep:audit",
        "sweep": "upkeep:sweep",
    },
    "Learn": {
        "demo": "demo:demo",
    },
}

FAMILIES = {"envelope": "Create, change or top up an envelope."}
"""The help for each first word of the commands that have two."""


def parse(tokens: list[str]) -> Callable[[], int | None]:
    """The command with its arguments, ready to run."""
    first = tokens[0] if tokens else ""
    app = _app_for(first)
    if first.partition("=")[0] in ("--url", "--actor", "--json"):
        raise Invalid("Options go after the command's name, as in `earmark status --json`.")
    try:
        command, bound, _ = app.parse_args(tokens, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        name = " ".join(["earmark", *app.parse_commands(tokens)[0]])
        raise Invalid(f"{_complaint(error)} See `{name} --help`.") from None
    return partial(command, *bound.args, **bound.kwargs)


def _app_for(first: str) -> App:
    app = App(
        name="earmark",
        help="Budgets that AI agents cannot double-spend.",
        version=_version,
        console=stdout(),
        default_parameter=Parameter(negative=(), show_default=False),
    )
    entries = [
        (name.split(), function, heading)
        for title, commands in COMMANDS.items()
        for heading in [Group.create_ordered(title)]
        for name, function in commands.items()
    ]
    for flag in ("--help", "--version"):
        app[flag].group = entries[-1][2]
    # Import only what was asked for. The help and a typo's suggestion need them all.
    wanted = [entry for entry in entries if entry[0][0] == first]
    if not wanted and first != "--version":
        wanted = entries
    for order, (words, function, heading) in enumerate(wanted):
        command = resolve_name(f"earmark._cli.commands.{function}")
        if len(words) == 1:
            app.command(command, name=words[0], group=heading, sort_key=order)
            continue
        family, name = words
        if family not in app:
            app.command(App(family, FAMILIES[family], group=heading, sort_key=order))
        app[family].command(command, name=name, sort_key=order)
    return app


def _complaint(error: CycloptsError) -> str:
    if isinstance(error, UnusedCliTokensError) and error.unused_tokens:
        return f"{quoted(error.unused_tokens[0])} is one argument too many."
    if isinstance(error, MissingArgumentError) and error.argument:
        name = error.keyword or error.argument.name
        return f"{name} needs a value." if name.startswith("-") else f"{name} is missing."
    if isinstance(error, UnknownOptionError):
        token = error.token.keyword or error.token.value
        if token[1:2].isdigit():
            return f"{quoted(token)} is not a plain number. Write it like -1800.50."
    error.verbose = False
    return str(error).partition(" Available commands:")[0]


def _version() -> str:
    from importlib.metadata import version

    return f"earmark {version('earmark')}"
