"""`earmark status`"""

from typing import Any

from msgspec.structs import asdict

from earmark._cli.budget_tree import Branch, draw
from earmark._cli.connecting import address, ask, now, open_ledger
from earmark._cli.options import DEFAULTS, Common, Moment
from earmark._cli.output import show
from earmark._cli.terminal import Line
from earmark._client.clients import Client
from earmark._queries.listings import GetDelegation, ListDelegations, ListFreezes
from earmark._queries.status import ListStatuses
from earmark._results import Freeze, Status
from earmark._values.names import EVERYTHING, is_under, prefixes
from earmark._values.times import maybe_moment
from earmark._wire.arguments import maybe_path
from earmark._words.sources import source_text
from earmark._words.wording import freeze_text
from earmark.errors import Forbidden

_COUNTED = 100


def status(path: str | None = None, /, *, at: Moment = None, common: Common = DEFAULTS) -> None:
    """Show what is spent, reserved and available.

    Available is the most that you could reserve now, under every limit and freeze. Pass --actor
    to see it as an agent does.

    Args:
        path: Only this envelope and those below it.
        at: Show the periods around this time, such as 2026-10-05T14:30Z.
    """
    query = ListStatuses(maybe_path(path), maybe_moment(at, "at"))
    with open_ledger(common) as em:
        trees = _trees(em, path, statuses := ask(em, query))
        freezes = [each for each in ask(em, ListFreezes()) if _touches(each, path)]
        doubts = 0 if common.json else _doubts(em)
    lines: list[Line] = [*draw(trees, em.actor, now(em))] or [
        f"There are no envelopes in {address(em)} yet. "
        "Create one with `earmark envelope set PATH --cap N`."
    ]
    if sources := {source.name: source for each in statuses for source in each.sources}:
        styles = ("red" if s.stale else "yellow" if s.flagged else "" for s in sources.values())
        lines += ["", *zip(map(source_text, sources.values()), styles, strict=True)]
    if freezes:
        lines += ["", *((freeze_text(each, now(em)), "red") for each in freezes)]
    if doubts:
        lines += ["", (_in_doubt(doubts), "bold yellow")]
    results = [_result(tree, freezes) for tree in trees]
    show(common, results if path is None else results[0], lines)


def _doubts(em: Client) -> int:
    try:
        return len(em.effects.list(state="in_doubt", limit=_COUNTED + 1))
    except Forbidden:  # A token for money alone sees no effects.
        return 0


def _in_doubt(count: int) -> str:
    many = f"More than {_COUNTED}" if count > _COUNTED else count
    effects = "1 effect is" if count == 1 else f"{many} effects are"
    return f"{effects} in doubt. See `earmark effects list --in-doubt`."


def _trees(em: Client, path: str | None, statuses: list[Status]) -> list[Branch]:
    delegations = {sub.path: sub for sub in ask(em, ListDelegations(path))}
    trees: list[Branch] = []
    branches: dict[str, Branch] = {}
    for each in statuses:
        if each.delegated and each.path not in delegations:  # It has ended.
            delegations[each.path] = ask(em, GetDelegation(each.path))
        above = [branches[prefix] for prefix in prefixes(each.path) if prefix in branches]
        branches[each.path] = Branch(each, delegations.get(each.path), [])
        (above[-1].children if above else trees).append(branches[each.path])
    return trees


def _touches(freeze: Freeze, path: str | None) -> bool:
    return path is None or _covers(freeze, path) or is_under(freeze.prefix, path)


def _covers(freeze: Freeze, path: str) -> bool:
    return freeze.prefix == EVERYTHING or is_under(path, freeze.prefix)


def _result(branch: Branch, freezes: list[Freeze]) -> dict[str, Any]:
    return asdict(branch.status) | {
        "freezes": [each for each in freezes if _covers(each, branch.status.path)],
        "delegation": branch.delegation,
        "children": [_result(child, freezes) for child in branch.children],
    }
