"""The tree of envelopes, a level at a time, so that its size doesn't matter to a reader."""

from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from earmark._budgets.queries.status import statuses_of
from earmark._budgets.results import Status
from earmark._budgets.scans import OpenDelegations
from earmark._core import args
from earmark._core.operations import Listing, operation
from earmark._core.rows import Columns, Lookup, Tx
from earmark._core.values.names import containing, is_under, parent_of
from earmark._core.values.scopes import Scope

_MOST_BELOW = 1000


class Branch(Struct, frozen=True):
    status: Status
    below: int
    """How many envelopes and open delegations are below it, at any depth, up to 1,000."""

    def _redacted(self, scope: Scope) -> Self:
        return replace(self, status=self.status._redacted(scope))


class ListBranches(Listing[list[Branch]], frozen=True):
    """With neither `parent` nor `search`, it lists the topmost ones that the caller may see."""

    prefix: args.Name | None
    parent: args.Name | None = None
    """Lists those directly below this one."""
    search: args.Key | None = None
    """Lists those at any depth that have this text in their path, in either case."""
    limit: int | None = None
    archived: bool = False
    """Also lists the archived envelopes."""

    @staticmethod
    def position(item: Branch) -> str:
        return item.status.path


class _Found(Columns, frozen=True):
    path: str
    below: int


class _Branches(Lookup[_Found], frozen=True, kw_only=True):
    sql_name = "branches"
    returns = _Found

    path: str | None
    parent: str | None
    depth: int | None
    pattern: str | None
    only_unarchived: bool | None
    after: str
    most: int | None
    most_below: int


@operation("statuses/tree", lists="spend")
def list_branches(query: ListBranches, tx: Tx) -> list[Branch]:
    """List the statuses of one level of the tree, or those whose path has a text in it."""
    is_top = query.parent is None and query.search is None
    first = f"{query.parent}/" if query.parent else ""
    lookup = _Branches(
        path=query.prefix,
        parent=query.parent,
        depth=(first or query.prefix or "").count("/") if is_top or query.parent else None,
        pattern=containing(query.search),
        only_unarchived=not query.archived or None,
        after=max(first, query.after or ""),
        most=query.limit,
        most_below=_MOST_BELOW,
    )
    below = {row.path: row.below for row in tx.stream(lookup)}
    delegated = [row.path for row in tx.scan(OpenDelegations(query.prefix)) if row.is_live(tx.now)]
    for path in delegated:
        is_listed = path == query.prefix if is_top else query.parent in (None, parent_of(path))
        if is_listed and path > lookup.after and (query.search or "").upper() in path.upper():
            below[path] = 0
    counts = {
        path: below[path] + sum(is_under(each, path) and each != path for each in delegated)
        for path in sorted(below)[: query.limit]
    }
    statuses = statuses_of(tx, list(counts), query.prefix)
    return [Branch(each, min(_MOST_BELOW, counts[each.path])) for each in statuses]
