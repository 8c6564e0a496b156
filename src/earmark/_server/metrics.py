"""`/metrics`, with no more in it than the scraper's token may read."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from starlette.requests import Request
from starlette.responses import Response

from earmark._queries.access import GetToken, ListCredentials, ListWebhooks
from earmark._queries.planning import ListRequests
from earmark._queries.shared import ListEffects
from earmark._queries.sources import ListSources
from earmark._queries.status import ListStatuses
from earmark._results import Status
from earmark._server.context import Context
from earmark._values.names import EVERYTHING
from earmark._values.scopes import scope_of
from earmark._wire.routes import MAX_PAGE
from earmark.errors import Forbidden

_FIGURES = {
    "cap": "An envelope's cap, with this period's top-ups.",
    "spent": "Spend in the current period.",
    "reserved": "Room that holds and delegations take.",
    "available": "The most that could be reserved now.",
    "overage": "Spend in the current period that no hold covered.",
    "frozen": "1 while a freeze covers it.",
}
_SOURCE_FIGURES = {
    "age_seconds": ("age", "How far behind a usage table is. Absent until it has caught up."),
    "stale": ("stale", "1 while it is older than its max_age."),
    "flagged_rows": ("flagged", "Its rows that couldn't be read in full, up to 1,000."),
}


class _Families(list[Metric]):
    def collect(self) -> Iterator[Metric]:
        return iter(self)

    def gauge(self, name: str, about: str, labels: list[str], values: dict[Any, Any]) -> None:
        self.append(family := GaugeMetricFamily(f"earmark_{name}", about, labels=labels))
        for key, value in values.items():
            if value is not None:
                family.add_metric(key, float(value))


async def metrics(context: Context, request: Request) -> Response:
    caller, families = await context.callers.of(request), _Families()
    token = await context.ledger.ask(GetToken(None), caller)

    async def listed(query: Any) -> list[Any]:
        with suppress(Forbidden):
            return list(await context.ledger.ask(query, caller))
        return []

    statuses: list[Status] = await listed(ListStatuses(None, None))
    for figure, about in _FIGURES.items():
        # Delegations come and go, and each would leave a series behind.
        values = {(s.path, s.unit): getattr(s, figure) for s in statuses if not s.delegated}
        families.gauge(f"envelope_{figure}", about, ["envelope", "unit"], values)
    sources = {(each.name, each.envelope): each for each in await listed(ListSources(None))}
    for name, (figure, about) in _SOURCE_FIGURES.items():
        values = {key: getattr(source, figure) for key, source in sources.items()}
        families.gauge(f"source_{name}", about, ["source", "envelope"], values)
    doubts = await listed(ListEffects(None, "in_doubt", None, MAX_PAGE))
    families.gauge("effects_in_doubt", "Effects that need somebody's word.", [], {(): len(doubts)})
    pending = Counter((r.envelope,) for r in await listed(ListRequests(None, "pending", MAX_PAGE)))
    families.gauge("requests_pending", "Budget requests that wait.", ["envelope"], pending)
    health = {(each.name, each.health): 1 for each in await listed(ListCredentials(None))}
    families.gauge("credential_health", "What the last probe said.", ["name", "health"], health)
    failures = {(each.name,): each.failures for each in await listed(ListWebhooks())}
    families.gauge("webhook_failures", "Failed deliveries in a row.", ["name"], failures)
    if scope_of(token.allow).sees("read", EVERYTHING):
        families.extend(context.meters.registry.collect())
    return Response(generate_latest(families), media_type=CONTENT_TYPE_PLAIN_0_0_4)
