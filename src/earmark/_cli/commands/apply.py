"""`earmark apply`"""

from collections.abc import Iterator
from pathlib import Path

from earmark._cli.budget_file import read_budget_file
from earmark._cli.connecting import ask, open_ledger, send
from earmark._cli.failures import CHECK_FOUND_SOMETHING
from earmark._cli.options import DEFAULTS, Common
from earmark._cli.output import show
from earmark._cli.terminal import Line, text
from earmark._client.clients import Client
from earmark._queries.listings import PlanEnvelopes
from earmark._results import Envelope
from earmark._rules.budgets.envelopes import MAX_ENVELOPES_AT_ONCE, Change, SetEnvelopes, Settings
from earmark._values.names import prefixes
from earmark._words.wording import settings, summary
from earmark.errors import Invalid


def apply(
    file: Path = Path("earmark.toml"),
    /,
    *,
    dry_run: bool = False,
    check: bool = False,
    close_missing: bool = False,
    common: Common = DEFAULTS,
) -> int | None:
    """Make the budgets match a file, in one step.

    A setting that the file leaves out goes back to its default. No spend is ever dropped.

    Args:
        file: TOML, with a table for each envelope. Defaults to earmark.toml.
        dry_run: Show what would change, and change nothing.
        check: A dry run that exits with 1 if anything would change.
        close_missing: Set the cap to 0 on envelopes that the file doesn't name.
    """
    wanted, dry_run = read_budget_file(file), dry_run or check
    named = {each.path for each in wanted}
    with open_ledger(common, create=not dry_run) as em:
        missing = [each.path for each in em.envelopes.list() if each.path not in named]
        # A cap of 0 above an envelope of the file would close that one too.
        needed = {prefix for path in named for prefix in prefixes(path)}
        closed = [path for path in missing if close_missing and path not in needed]
        wanted += [Settings(path, cap=0, enforce=True) for path in closed]
        outcomes = _carry_out(em, tuple(wanted), dry_run)
    changes = [change for change in outcomes if change.before != change.after]
    unchanged = [each.after.path for each in outcomes if each.before == each.after]
    result = {
        "dry_run": dry_run,
        "changes": changes,
        "unchanged": unchanged,
        "missing": missing,
        "closed": closed,
    }
    left_alone = [path for path in missing if path not in closed]
    lines = [*_diff(changes, left_alone), _tally(changes, len(unchanged), dry_run)]
    show(common, result, lines)
    return CHECK_FOUND_SOMETHING if check and changes else None


def _carry_out(em: Client, wanted: tuple[Settings, ...], dry_run: bool) -> list[Change]:
    if len(wanted) > MAX_ENVELOPES_AT_ONCE:
        raise Invalid(
            f"That is {len(wanted):,} envelopes, over the limit of {MAX_ENVELOPES_AT_ONCE:,} in "
            "one step. Split the file, and apply each part without --close-missing.",
            field="file",
        )
    try:
        return ask(em, PlanEnvelopes(wanted)) if dry_run else send(em, SetEnvelopes(wanted))
    except Invalid as error:
        if error.field != "unit":
            raise
        raise Invalid(f"{error} Or state its present unit in the file.", field="unit") from None


def _diff(changes: list[Change], left_alone: list[str]) -> Iterator[Line]:
    for change in changes:
        path = change.after.path
        if change.before is None:
            yield text((f"+ {path}", "green"), f": {summary(change.after)}")
        else:
            yield f"~ {path}", "yellow"
            yield from _differences(change.before, change.after)
    for path in left_alone:
        yield f"? {path} is not in the file, and is left alone", "dim"
    if changes or left_alone:
        yield ""


def _differences(before: Envelope, after: Envelope) -> Iterator[Line]:
    old, new = settings(before), settings(after)
    for name in old:
        if getattr(before, name) != getattr(after, name):
            yield text(f"    {name}: ", (old[name], "red"), " -> ", (new[name], "green"))


def _tally(changes: list[Change], unchanged: int, dry_run: bool) -> str:
    created = sum(change.before is None for change in changes)
    changed = len(changes) - created
    if not changes:
        return "Nothing to change: the ledger matches the file."
    if dry_run:
        return f"Dry run: {created} to create, {changed} to change, {unchanged} unchanged."
    return f"Applied: {created} created, {changed} changed, {unchanged} unchanged."
