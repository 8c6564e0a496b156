"""What the parts of one running server share."""

import asyncio

from earmark._server.callers import Callers
from earmark._server.exchange import Bodies
from earmark._server.journal import Journal
from earmark._server.ledger import Ledger
from earmark._server.meters import Meters


class Context:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.callers, self.bodies, self.meters = Callers(ledger), Bodies(), Meters()
        self.journal = Journal(ledger)
        self.closing = asyncio.Event()
        """Set when the server begins to shut down, so that streams end."""
