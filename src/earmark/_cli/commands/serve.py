"""`earmark serve`"""

import os
import signal
import sys
from hashlib import blake2b
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import platformdirs
from cyclopts import Parameter

from earmark._cli.commands.reap import reaping
from earmark._cli.connecting import address, open_ledger, send
from earmark._cli.failures import warn
from earmark._cli.gateway_file import read_upstreams
from earmark._cli.options import DEFAULTS, Common
from earmark._cli.output import print_json
from earmark._cli.reapers import NO_REAPERS, Crew, ReaperOptions
from earmark._cli.terminal import say
from earmark._client.clients import Client
from earmark._rules.tokens import CreateFirstToken
from earmark._values.secrets import digest_of, new_token


def serve(
    *,
    host: Annotated[str, Parameter(metavar="ADDRESS")] = "127.0.0.1",
    port: Annotated[int, Parameter(metavar="N")] = 7117,
    reapers: ReaperOptions = NO_REAPERS,
    config: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    common: Common = DEFAULTS,
) -> None:
    """Serve the ledger to agents that hold only a token: HTTP API, MCP and dashboard.

    It also sweeps and delivers alerts. The first start makes an admin's token.

    Args:
        host: Defaults to 127.0.0.1. For any other, put a TLS proxy in front.
        port: Defaults to 7117; 0 picks a free one.
        config: TOML, with a table for each upstream of the gateway for model calls.
    """
    from earmark._server.serving import Server

    crew = Crew(reapers)
    upstreams = read_upstreams(config) if config else []
    with open_ledger(common, create=True) as em:
        server = Server(em, host, port, upstreams=upstreams)
        # uvicorn takes this over only once it runs, which is after we say that it listens.
        signal.signal(signal.SIGTERM, server.handle_exit)
        lines = [f"Serving {address(em)} at {server.url}"]
        lines += [f"Gateway to {each.root}: {server.url}/gateway/{each.name}" for each in upstreams]
        token_file = None
        if token := _first_token(em):
            # Only a terminal gets the token itself: any other stream may be a log.
            if sys.stdout.isatty() and not common.json:
                lines += [f"Your admin token, shown only now: {token}"]
                lines += [f"Open the dashboard: {server.url}/#token={token}"]
            elif token_file := _keep(token, em):
                lines += [f"Your admin token is in {token_file}. Move it somewhere safe."]
        if common.json:
            print_json({"url": server.url, "token_file": token_file}, one_line=True)
        else:
            say(lines)
        sys.stdout.flush()
        if not ip_address(urlsplit(server.url).hostname or "").is_loopback:
            warn("Tokens and keys travel in the clear unless a TLS proxy stands in front.")
        with reaping(crew, common):
            server.serve_until_stopped()


def _first_token(em: Client) -> str | None:
    token = new_token()
    return str.__str__(token) if send(em, CreateFirstToken(digest_of(token))) else None


def _keep(token: str, em: Client) -> str | None:
    name = blake2b(address(em).encode(), digest_size=4).hexdigest()
    path = platformdirs.user_config_path("earmark", appauthor=False) / f"admin-{name}.token"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(path, "w", opener=lambda at, flags: os.open(at, flags, 0o600)) as file:
            file.write(token + "\n")
    except OSError as error:
        em.tokens.revoke(token)
        warn(
            f"Can't keep an admin token in {path} ({error.strerror}). Make one with "
            "`earmark token create NAME --allow admin`."
        )
        return None
    return str(path)
