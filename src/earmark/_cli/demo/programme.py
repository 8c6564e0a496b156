"""The stories in their order, and the audit that ends them."""

from collections.abc import Callable

import msgspec
from rich.console import Console

from earmark._cli.demo import (
    check_then_spend,
    delegation,
    duplicate_email,
    lost_update,
    reserve_then_spend,
    retry,
)
from earmark._cli.demo.narrator import Narrator
from earmark._cli.demo.stage import Stage, open_stage
from earmark._results import Audit

# A story narrates as it plays, and returns its figures, which stand under its name in the JSON.
_STORIES: dict[str, Callable[[Stage, Narrator], msgspec.Struct]] = {
    "check_then_spend": check_then_spend.play,
    "reserve_then_spend": reserve_then_spend.play,
    "retry": retry.play,
    "delegation": delegation.play,
    "duplicate_email": duplicate_email.play,
    "lost_update": lost_update.play,
}


def run_demo(console: Console, *, as_json: bool, url: str | None) -> None:
    """Play every story on a temporary file, or on the ledger at `url`, which must be unused.

    Exits with status 1 if the audit finds a problem.
    """
    narrator = Narrator(None if as_json else console)
    with open_stage(url) as stage:
        narrator.aside("Each agent is a real process, and every figure comes from this run.")
        figures = {name: play(stage, narrator) for name, play in _STORIES.items()}
        audit = _audit(stage, narrator)
        processes = stage.pids()
    if as_json:
        document = msgspec.json.encode({**figures, "audit": audit, "processes": processes})
        console.out(msgspec.json.format(document).decode(), highlight=False)
    if not audit.ok:
        raise SystemExit(1)


def _audit(stage: Stage, narrator: Narrator) -> Audit:
    audit = stage.em.audit()
    narrator.scene("Audit", "earmark recomputes every total from its journal.")
    for problem in audit.problems:
        narrator.aside(problem)
    narrator.verdict(f"{audit.events} events, {len(audit.problems)} problems.", good=audit.ok)
    return audit
