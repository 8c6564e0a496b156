"""Plans a pruning on a snapshot, and carries it out in pieces that agents hardly wait for."""

import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from tempfile import TemporaryFile
from typing import TypeVar

from msgspec import Struct

from earmark._queries.audit import RunAudit, run_audit
from earmark._queries.audit_shared import summaries
from earmark._rules.base import Columns, Command, Lookup, Tx
from earmark._rules.history import (
    DropEvents,
    DropVersions,
    FoldHolds,
    ForgetEffects,
    NotePruning,
    Summary,
)
from earmark._stores.base import Store
from earmark._upkeep.snapshots import snapshot
from earmark._values.times import DAY, Micros
from earmark.errors import Invalid

T = TypeVar("T")

SHORTEST_AGE = 7 * DAY
"""Spend that waited on disk, or a webhook that was down, must have had time to catch up."""
_AT_ONCE = 500
_LARGE_AT_ONCE = 50


class Pruned(Struct, frozen=True):
    """What was removed. `events` are those besides the holds' and the effects' own."""

    holds: int = 0
    effects: int = 0
    versions: int = 0
    events: int = 0


class _Piece(Columns, frozen=True):
    root: str
    name: str
    seq: int


class _Old(Lookup[_Piece], frozen=True):
    returns = _Piece

    before: Micros
    keys_before: Micros


class _OldHolds(_Old, frozen=True):
    sql_name = "events_of_old_holds"


class _OldEffects(_Old, frozen=True):
    sql_name = "old_effects"


class _OldVersions(_Old, frozen=True):
    sql_name = "old_versions"


class _OldRemarks(_Old, frozen=True):
    sql_name = "old_remarks"


def prune(
    store: Store,
    send: Callable[[Command[int]], int] | None,
    age: int,
    key_age: int | None,
    *,
    force: bool,
) -> Pruned:
    """Without `send` it only counts. If it is cut short, running it again goes on from there."""
    if age < SHORTEST_AGE or (key_age or age) < age:
        raise Invalid(
            "Keep at least 7 days of history, and keys for at least as long as the history.",
            field="older_than",
        )
    done: Counter[str] = Counter()
    # The plan waits on disk: a snapshot beside all those writes would make the store's log swell.
    with TemporaryFile() as plan:
        with snapshot(store) as tx:
            if not force and (problems := run_audit(RunAudit(), tx).problems):
                raise Invalid(
                    f"Pruning could hide what `earmark audit` finds: {problems[0]} Look into "
                    "that first, or pass --force.",
                    field="force",
                )
            before, keys_before = tx.now - age, tx.now - key_age if key_age else 0
            for step in _steps(tx, before, keys_before):
                pickle.dump(step, plan)
        end = plan.tell()
        plan.seek(0)
        if send:
            send(NotePruning(before, keys_before or None))
        while plan.tell() < end:
            what, count, command = pickle.load(plan)
            done[what] += send(command) if send else count
    return Pruned(**done)


def _steps(tx: Tx, before: Micros, keys_before: Micros) -> Iterator[tuple[str, int, Command[int]]]:
    effects = (piece.name for piece in tx.stream(_OldEffects(0, keys_before)))
    for keys in _chunks(effects, _LARGE_AT_ONCE):  # First, since they name their holds.
        yield "effects", len(keys), ForgetEffects(keys_before, keys)
    for root, pieces in groupby(tx.stream(_OldHolds(before, keys_before)), lambda p: p.root):
        for some in _chunks(_by_name(pieces), _AT_ONCE):
            yield "holds", len(some), FoldHolds(root, before, dict(some))
    for name, pieces in groupby(tx.stream(_OldVersions(before, 0)), lambda p: p.name):
        for versions in _chunks((piece.seq for piece in pieces), _LARGE_AT_ONCE):
            yield "versions", len(versions), DropVersions(name, versions)
    for events in _chunks((piece.seq for piece in tx.stream(_OldRemarks(before, 0))), _AT_ONCE):
        yield "events", len(events), DropEvents(events)
    for bundle in _bundles(summaries(tx, before, _AT_ONCE)):
        yield "events", sum(len(each.events) - 1 for each in bundle), DropEvents((), bundle)


def _by_name(pieces: Iterable[_Piece]) -> Iterator[tuple[str, tuple[int, ...]]]:
    for name, own in groupby(pieces, lambda piece: piece.name):
        yield name, tuple(piece.seq for piece in own)


def _chunks(items: Iterable[T], size: int) -> Iterator[tuple[T, ...]]:
    rest = iter(items)
    while some := tuple(islice(rest, size)):
        yield some


def _bundles(each: Iterable[Summary]) -> Iterator[tuple[Summary, ...]]:
    bundle, events = list[Summary](), 0
    for summary in each:
        bundle.append(summary)
        if (events := events + len(summary.events)) >= _AT_ONCE:
            yield tuple(bundle)
            bundle, events = [], 0
    if bundle:
        yield tuple(bundle)
