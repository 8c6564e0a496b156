"""The row behind a once-only effect."""

from hashlib import blake2b

from earmark._results.shared import Effect, EffectState, ResultState
from earmark._rules.base import Row, Tx
from earmark._values.names import quoted
from earmark._values.payloads import from_json
from earmark._values.times import Micros, maybe_datetime, to_datetime
from earmark.errors import NotFound

SILENT_RUNNER = "its runner went silent"


class EffectRow(Row, frozen=True, gc=False):
    table = "effects"
    key_columns = ("key",)

    key: str
    id: str
    state: EffectState
    attempt: int
    runner: str
    """The request that began the latest run."""
    actor: str
    host: str
    pid: int
    started_at: Micros
    first_started_at: Micros
    """Of the earliest run that may have happened. The provider's memory runs from then."""
    lease_until: Micros | None
    """The runner's lease or, in doubt, the verifier's."""
    about: str | None
    hold: str | None
    claim: str | None
    fence: int | None
    """Set if the run took the claim for itself, and so gives it back."""
    doubted: bool
    """An earlier run may have happened, so this one can't prove that none did."""
    cleared: int
    """The attempts up to this one were declared not done by somebody other than their runner."""
    alerted_late: tuple[int, ...]
    """The latest of those that have reported success after all."""
    verifier: str | None = None
    cause: str | None = None
    finished_at: Micros | None = None
    result: str | None = None
    result_state: ResultState = "none"
    parties: tuple[str, ...] = ()
    """The other actors that have run or verified it."""

    def is_leased(self, now: Micros) -> bool:
        return self.lease_until is not None and now < self.lease_until

    def has_lapsed(self, now: Micros) -> bool:
        return self.state == "running" and not self.is_leased(now)

    def info(self, now: Micros, *, with_result: bool = True) -> Effect:
        lapsed = self.has_lapsed(now)
        return Effect(
            self.key,
            self.id,
            "in_doubt" if lapsed else self.state,
            self.attempt,
            self.actor,
            self.host,
            self.pid,
            to_datetime(self.started_at),
            maybe_datetime(self.finished_at),
            from_json(self.result) if with_result else None,
            self.result_state,
            self.hold,
            self.claim,
            SILENT_RUNNER if lapsed else self.cause,
        )


def effect_lock(key: str) -> str:
    return f"effect:{key}"


def effect_id(ledger_id: str, key: str) -> str:
    return "e_" + blake2b(f"{ledger_id}\n{key}".encode(), digest_size=16).hexdigest()


def locked_effect(tx: Tx, key: str) -> EffectRow | None:
    tx.lock(effect_lock(key))
    row = tx.get(EffectRow, key)
    tx.about = row.about if row else None
    return row


def find_effect(tx: Tx, key: str) -> EffectRow:
    row = locked_effect(tx, key)
    if row is None:
        raise NotFound(
            f"No effect has the key {quoted(key)}. See `earmark effects list`.", name=key
        )
    return row
