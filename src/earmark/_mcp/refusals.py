"""Words the library's refusals for a caller that has tools, and no shell."""

import re

from earmark._mcp.tool import Reply
from earmark._wire.problems import facts_in, problem_of
from earmark.errors import EarmarkError, Frozen, NoRoom, Outdated, Stale, Unavailable

_ADVICE = {
    r"with `earmark status`, or create it with `[^`]*`": "with `status`; only a person can add one",
    r"List them with `earmark holds --all`": "`status` with its envelope lists the open ones",
    r"`earmark holds ([^`]*)` lists": r"`status` with \1 lists",
    r"correct it with `earmark adjust [^`]*`": "tell a person, who can correct it",
    r"See `earmark requests list`": "`status` with its envelope lists the pending ones",
    r"See `earmark effects list`": "Pass the key that you gave to `begin_once`",
    r"Find out whether it happened, then run `earmark effects resolve .*": (
        "Find out whether it happened. If you began it, report that with `finish_once` and your "
        "run; if not, tell a person, who can settle it."
    ),
    r"Run `earmark audit`": "Tell a person",
    r"To record a refund, book a negative amount": "Only a person can record a refund",
    r"Pick other work, or reopen it": "Pick other work",
    r"Pass claim\.token whole": "Pass the one from `claim` whole",
}
_NEXT_STEP: dict[type, str] = {
    NoRoom: "Don't spend this. You can ask for less, `reserve` with `wait` while others hold the "
    "room, or ask a person with `request_budget`.",
    Frozen: "Only a person can lift a freeze. Still `commit` or `release` the holds that you have.",
    Stale: "Use `get_record`, and pass its version to `put_record`.",
    Outdated: "Use `observe_fact` for that.",
    Unavailable: "Don't go ahead. Repeat this call unchanged in a while.",
}


def refusal(error: EarmarkError) -> Reply:
    problem, message = problem_of(error), str(error)
    for for_people, for_models in _ADVICE.items():
        message = re.sub(for_people, for_models, message)
    steps = [step for kind, step in _NEXT_STEP.items() if isinstance(error, kind)]
    steps += [note.removeprefix("earmark: ").capitalize() for note in _notes(error)]
    return {"message": " ".join([message, *steps]), "error": problem["title"], **facts_in(problem)}


def _notes(error: EarmarkError) -> list[str]:
    """Such as that a commit under a revoked token was kept on disk."""
    return getattr(error, "__notes__", [])
