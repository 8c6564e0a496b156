"""The table of commands, and the parsing of a command line."""

import re
from collections.abc import Callable
from functools import partial
from itertools import pairwise, takewhile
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
        "requests ask": "requests:ask",
        "requests list": "requests:list_requests",
        "requests show": "requests:show_request",
        "requests approve": "requests:approve",
        "requests deny": "requests:deny",
        "metered reserve": "metered:reserve",
        "metered extend": "metered:extend",
        "metered stop": "metered:stop",
        "metered confirm": "metered:confirm",
        "metered list": "metered:list_metered",
        "metered reapers": "metered:reapers",
    },
    "Count your own tables": {
        "sources set": "sources:set_source",
        "sources list": "sources:list_sources",
        "sources flagged": "sources:flagged",
        "sources remove": "sources:remove",
        "sources follow": "sources:follow",
        "sources unfollow": "sources:unfollow",
        "sources debezium": "sources:debezium",
    },
    "Reconcile": {
        "reconcile": "bills:reconcile",
        "bills list": "bills:list_bills",
        "bills remove": "bills:remove",
    },
    "Pay by card": {
        "cards set": "cards:set_card",
        "cards disable": "cards:disable",
        "cards list": "cards:list_cards",
        "cards attach": "cards:attach",
        "cards unbooked": "cards:unbooked",
    },
    "Share state": {
        "run": "run:run",
        "effects list": "effects:list_effects",
        "effects show": "effects:show_effect",
        "effects resolve": "effects:resolve",
        "effects erase": "effects:erase",
        "claims list": "claims:list_claims",
        "claims show": "claims:show_claim",
        "claims take": "claims:take",
        "claims check": "claims:check",
        "claims release": "claims:release",
        "claims done": "claims:done",
        "claims reopen": "claims:reopen",
        "records list": "records:list_records",
        "records get": "records:get",
        "records put": "records:put",
        "records delete": "records:delete",
        "records history": "records:history",
        "records erase": "records:erase",
        "rates list": "rates:list_rates",
        "rates set": "rates:set_rate",
        "rates back-off": "rates:back_off",
        "throttle": "rates:throttle",
        "facts list": "facts:list_facts",
        "facts get": "facts:get",
        "facts observe": "facts:observe",
    },
    "Look": {
        "status": "status:status",
        "holds": "holds:holds",
        "freezes": "freezes:freezes",
        "log": "log:log",
        "report": "report:report",
        "estimates": "estimates:estimates",
        "contention": "insight:contention",
        "actors": "insight:actors",
    },
    "Serve": {
        "serve": "serve:serve",
        "mcp": "mcp:mcp",
        "token create": "tokens:create",
        "token show": "tokens:show_token",
        "token list": "tokens:list_tokens",
        "token revoke": "tokens:revoke",
        "credentials put": "credentials:put",
        "credentials list": "credentials:list_credentials",
        "credentials show": "credentials:show_credential",
        "credentials probe": "credentials:probe",
        "credentials rotate": "credentials:rotate",
        "credentials retire": "credentials:retire",
        "credentials revoke": "credentials:revoke",
        "webhooks set": "webhooks:set_webhook",
        "webhooks list": "webhooks:list_webhooks",
        "webhooks remove": "webhooks:remove",
        "webhooks test": "webhooks:test",
    },
    "Maintain": {
        "audit": "upkeep:audit",
        "sweep": "upkeep:sweep",
        "backup": "keeping:backup",
        "copy": "keeping:copy",
        "prune": "keeping:prune",
        "lint": "lint:lint",
        "reap": "reap:reap",
        "drill": "drill:drill",
    },
    "Learn": {
        "demo": "demo:demo",
    },
}

FAMILIES = {
    "envelope": "Create, change or top up an envelope.",
    "bills": "List or remove the bills that were imported.",
    "requests": "Ask for more budget, or answer those who ask.",
    "metered": "Hold room for things that cost by the hour.",
    "sources": "Count the usage in a table, from PostgreSQL or Debezium.",
    "cards": "Put payment cards under a budget.",
    "effects": "Find once-only effects, and settle those in doubt.",
    "claims": "Take a name for yourself, or see who has it.",
    "records": "Read and write JSON values, with version checks.",
    "rates": "Set, list or pause rate limits.",
    "facts": "Record or read what was seen, for as long as it holds.",
    "token": "Make, inspect or revoke the tokens that agents show a server.",
    "credentials": "Store, probe and rotate providers' keys.",
    "webhooks": "Say where a server sends alerts.",
}
"""The help for each first word of the commands that have two."""

_RUN_USAGE = "earmark run --key KEY [OPTIONS] -- COMMAND..."
_INSTEAD_OF_RUNNING = ("--help", "-h", "--version")
# A stray argument of these may be the secret, so no complaint repeats it.
_TAKE_A_SECRET = ("credentials put", "credentials rotate", "webhooks set")
_CUT_PASSWORD = re.compile(r"postgres\S*://[^/:@]*:[^@/]*$|password=[^&]*$", re.IGNORECASE)
_STRAY = (UnusedCliTokensError, UnknownOptionError)


def parse(tokens: list[str]) -> Callable[[], int | None]:
    """The command with its arguments, ready to run."""
    first = tokens[0] if tokens else ""
    app = _app_for(first)
    if first.partition("=")[0] in ("--url", "--actor", "--json"):
        raise Invalid("Options go after the command's name, as in `earmark status --json`.")
    ours = list(takewhile(lambda token: token != "--", tokens))
    words = app.parse_commands(list(takewhile(lambda token: token[:1] != "-", ours)))[0]
    see_help = f"See `{' '.join(['earmark', *words])} --help`."
    if complaint := _misplaced_help(ours[len(words) :], len(tokens) - len(words)):
        raise Invalid(f"{complaint} {see_help}")
    try:
        command, bound, _ = app.parse_args(
            ours if first == "run" else tokens, print_error=False, exit_on_error=False
        )
    except CycloptsError as error:
        if " ".join(words) in _TAKE_A_SECRET and isinstance(error, _STRAY):
            raise Invalid(
                "An argument is unknown or one too many. A secret never goes on the command line: "
                f"pipe it in, or type it when asked. {see_help}"
            ) from None
        if isinstance(error, _STRAY) and any(_CUT_PASSWORD.search(token) for token in ours):
            raise Invalid(
                "An argument is unknown or one too many. Write a space in a URL's password as "
                f"%20. {see_help}"
            ) from None
        raise Invalid(f"{_complaint(error)} {see_help}") from None
    if first == "run" and "key" in bound.kwargs:  # And not its help.
        program = tokens[len(ours) + 1 :]
        if bound.args or not program:
            raise Invalid(f"The command goes after `--`, as in `{_RUN_USAGE}`.")
        return partial(command, *program, **bound.kwargs)
    return partial(command, *bound.args, **bound.kwargs)


def _misplaced_help(options: list[str], count: int) -> str | None:
    """Help exits with 0, which a script that passed `--key "$key"` would take for a grant."""
    for before, token in pairwise(["", *options]):
        if token in _INSTEAD_OF_RUNNING and count > 1:
            complaint = f"{token} goes alone after the command's name."
            if before.startswith("--") and "=" not in before:
                complaint += f" As an option's value, join it on: --key={token}."
            return complaint
    return None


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
            usage = _RUN_USAGE if words == ["run"] else None
            app.command(command, name=words[0], group=heading, sort_key=order, usage=usage)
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
