"""A call that can change something is an effect. One that only reads is a line in the journal."""

from earmark._core import args
from earmark._core.events import event
from earmark._core.freezes import refuse_if_paused
from earmark._core.guards import needs
from earmark._core.operations import Command, operation
from earmark._core.rows import Key, Locks, Tx
from earmark._effects.starting import Start, StartEffect, guard_start_effect, start_effect
from earmark._features.loops.repeats import Repeat
from earmark._features.loops.watching import Watched, watch, watch_locks, watch_rows
from earmark.errors import Frozen, Refused

TOOL_READ = event("tool.read", "act", lambda e: f"called {e.subject}, which only reads")


class StartToolCall(StartEffect, frozen=True):
    is_new: bool = True
    """False if it asks again for the same call, or goes on with one that asked for input."""
    repeats: args.Count | None = None
    """How often in a row it may be made, in place of the actor's limits. 0 allows any number."""

    def actor_locks(self, actor: str) -> Locks:
        return watch_locks(actor)

    def actor_rows(self, actor: str) -> tuple[Key, ...]:
        return watch_rows(actor)


class NoteRead(Command[None], frozen=True):
    tool: args.Key
    fingerprint: args.Word
    is_new: bool = True
    """False if it goes on with a call that asked for input."""
    repeats: args.Count | None = None
    """How often in a row it may be made, in place of the actor's limits. 0 allows any number."""

    def actor_locks(self, actor: str) -> Locks:
        return watch_locks(actor)

    def actor_rows(self, actor: str) -> tuple[Key, ...]:
        return watch_rows(actor)

    def repeats_safely(self) -> bool:
        return True  # A second line in the journal costs less than a receipt for each call.

    def must_not_come_late(self) -> bool:
        return False  # A new id would count the call twice.


@operation("tools/start", guard=guard_start_effect, grant=True)
def start_tool_call(command: StartToolCall, tx: Tx) -> Start:
    """Start the effect of an agent's call to a tool. Make the call only if `outcome` is `run`."""
    if not command.is_new:
        return start_effect(command, tx)
    try:
        start = start_effect(command, tx)
    except Frozen:
        raise  # Those who retry during a freeze must not find themselves paused after it.
    except Refused:
        watch(tx, _watched(command, None), is_refused=True)
        raise
    watch(tx, _watched(command, start))
    return start


@operation("tools/read", guard=needs("act", "tool"))
def note_read(command: NoteRead, tx: Tx) -> None:
    """Record a call to a tool that only reads. No freeze stops it, but a pause for a loop does."""
    refuse_if_paused(tx)
    if command.is_new:
        repeats = _repeats(command.fingerprint, runs=False)
        watch(tx, Watched(command.tool, repeats, most=command.repeats))
    tx.emit(TOOL_READ, command.tool, {"fingerprint": command.fingerprint})


def _watched(command: StartToolCall, start: Start | None) -> Watched:
    runs = start is not None and start.outcome == "run"
    hold = start.hold if start and runs else None
    return Watched(
        command.key.partition(":")[0],
        _repeats(command.fingerprint or command.key, runs=runs),
        spent=command.spend.amount if hold and command.spend else 0,
        unit=hold.unit if hold else "",
        most=command.repeats,
        id=command.runner,
    )


def _repeats(digest: str, *, runs: bool) -> tuple[Repeat, ...]:
    return Repeat("runs", digest, known=int(runs)), Repeat("polls", digest)
