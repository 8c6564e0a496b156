"""Who has a part in a hold, a delegation or an effect, which is who may settle it."""

from typing import Protocol

_PARTIES_KEPT = 64


class Shared(Protocol):
    @property
    def actor(self) -> str: ...
    @property
    def parties(self) -> tuple[str, ...]: ...


def is_party(row: Shared, actor: str) -> bool:
    return actor == row.actor or actor in row.parties


def joined_by(row: Shared, actor: str) -> tuple[str, ...]:
    return row.parties if is_party(row, actor) else (*row.parties, actor)[-_PARTIES_KEPT:]


def handed_to(row: Shared, actor: str) -> tuple[str, ...]:
    """The parties once `actor` has taken over. Those before may still have spend to report."""
    return tuple(other for other in (*row.parties, row.actor) if other != actor)[-_PARTIES_KEPT:]
