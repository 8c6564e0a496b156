"""Opens the demo, prints its link, and takes it down again."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from earmark._cli.demo.live.budgets import open_books
from earmark._cli.demo.live.jobs import team
from earmark._cli.demo.live.search_api import search_api
from earmark._cli.demo.live.shift import Shift
from earmark._cli.demo.stage import open_stage
from earmark._cli.failures import interrupted_by_sigterm
from earmark._cli.output import print_json
from earmark._cli.terminal import say
from earmark._client.clients import connect
from earmark._server.serving import Server


def serve_demo(port: int, *, as_json: bool, url: str | None) -> None:
    with suppress(KeyboardInterrupt), _running(port, url) as (address, token):
        link = f"{address}/#token={token}"
        if as_json:
            print_json({"url": address, "token": token, "link": link}, one_line=True)
        else:
            say(
                [
                    "Agents are at work on a scratch ledger, each with a token of its own.",
                    f"Open the dashboard: {link}",
                    ("Approve a request, settle a doubt, or freeze them. Ctrl-C ends it.", "dim"),
                ]
            )
        sys.stdout.flush()
        while True:
            time.sleep(3600)


@contextmanager
def _running(port: int, url: str | None) -> Iterator[tuple[str, str]]:
    with interrupted_by_sigterm(), ExitStack() as cleanup:
        stage = cleanup.enter_context(open_stage(url))
        em, own = stage.em, cleanup.enter_context(connect(stage.url, actor="server"))
        # First, so that a port that is taken leaves the ledger unused.
        address = cleanup.enter_context(Server(own, "127.0.0.1", port).in_background())

        def token(actor: str, *allow: str) -> str:
            made = em.tokens.create(actor, allow)
            cleanup.callback(em.tokens.revoke, made.id)  # A ledger at --url outlives the demo.
            return made.token or ""

        api = cleanup.enter_context(search_api())
        open_books(em, api)
        admins = token("operator", "admin")
        shift, workers = Shift(), []
        for actor, allow, job in team(api):
            client = cleanup.enter_context(
                connect(address, actor=actor, token=token(actor, *allow))
            )
            workers.append((client, job))
        cleanup.enter_context(shift.worked_by(workers))
        yield address, admins
