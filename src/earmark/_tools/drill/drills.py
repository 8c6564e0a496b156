"""Runs every drill, and leaves nothing behind."""

import secrets
from collections.abc import Callable, Generator, Iterator
from typing import TypeAlias

from earmark._client.clients import Client
from earmark._core.client.transport import server_at
from earmark._core.values.names import SCRATCH
from earmark._core.values.scopes import ADMIN
from earmark._core.values.times import SECOND
from earmark._features.maintenance.drills import DropScratch, NoteDrill
from earmark._tools.drill import controls, maintenance
from earmark._tools.drill.context import DrillContext, Line
from earmark.errors import EarmarkError, Forbidden, Frozen

_Drill: TypeAlias = Callable[[DrillContext], Iterator[Line]]

_ABANDONED_AFTER_SECONDS = 3600
_DRILLS: dict[_Drill, tuple[str, ...]] = {
    controls.races: ("overspend", "duplicate"),
    controls.stale_write: ("stale-write",),
    controls.old_fence: ("old-fence",),
    controls.token_scope: ("token-scope",),
    maintenance.alerts: ("alert",),
    maintenance.credentials: ("credential",),
    maintenance.durability: ("durability",),
    maintenance.sweeper: ("sweeper",),
    maintenance.reapers: ("reaper",),
    maintenance.sources: ("source",),
}


def run_drills(em: Client, url: str | None, longest_wait: float) -> Generator[Line, None, None]:
    is_server, now = server_at(url) is not None, em._link.engine.store_time() // SECOND
    if is_server and ADMIN not in em.tokens.get().allow:
        raise Forbidden("A drill needs an admin's token.")
    scratch = f"earmark-drill-{now:010d}-{secrets.token_hex(4)}"
    context, outcomes = DrillContext(em, url, is_server, scratch, longest_wait), []
    try:
        for drill, names in _DRILLS.items():
            for line in _lines(drill, names, context):
                outcomes.append(line.outcome)
                yield line
    finally:
        em._link.run(em._send(NoteDrill(outcomes.count("proved"), outcomes.count("failed"))))
        for name in {scratch, *_abandoned(em, now)}:
            em._link.run(em._send(DropScratch(name)))


def _lines(drill: _Drill, names: tuple[str, ...], context: DrillContext) -> Iterator[Line]:
    try:
        yield from drill(context)
    except EarmarkError as error:
        is_frozen = isinstance(error, Frozen)
        for name in names:
            yield Line(name, "not_tested" if is_frozen else "failed", str(error))


def _abandoned(em: Client, now: int) -> Iterator[str]:
    """By a drill that was killed."""
    for envelope in em.envelopes.list():
        found = SCRATCH.fullmatch(envelope.path)
        if found and int(found[1]) < now - _ABANDONED_AFTER_SECONDS:
            yield envelope.path
