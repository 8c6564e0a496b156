"""Trading a single-use token for the next, once for all agents."""

from typing import Literal

from msgspec.structs import replace

from earmark._rules.base import Tx
from earmark._rules.credentials.rows import CredentialRow, OnCredential, find_credential
from earmark._rules.credentials.versions import add_version, make_current, without_refresh
from earmark._rules.freezes import refuse_if_frozen
from earmark.errors import InDoubt

RefreshTurn = Literal["yours", "wait", "done"]


class StartRefresh(OnCredential[RefreshTurn], frozen=True):
    version: int
    refresher: str
    lease: int

    def repeats_safely(self) -> bool:
        return True


class RenewRefresh(OnCredential[bool], frozen=True):
    refresher: str
    lease: int

    def repeats_safely(self) -> bool:
        return True


class EndRefresh(OnCredential[None], frozen=True):
    refresher: str
    secret: str | None
    unused: bool = False
    """Without a new secret: whether it is certain that the provider never took the old one."""

    def repeats_safely(self) -> bool:
        return True


def start_refresh(command: StartRefresh, tx: Tx) -> RefreshTurn:
    row = find_credential(tx, command.name)
    if row.version != command.version:
        return "done"
    if row.refresher is None:
        refuse_if_frozen(tx, row.name)
        who = {"refresher": command.refresher, "refreshing_actor": tx.caller.actor}
        tx.put(replace(row, refresh_until=tx.now + command.lease, **who))
        tx.emit("credential.refreshing", row.name, {"version": row.version})
        return "yours"
    if tx.now < (row.refresh_until or 0):
        return "yours" if _is_refreshing(tx, row, command.refresher) else "wait"
    # Providers answer a second use by revoking all that came from the token.
    raise InDoubt(
        f"{row.refreshing_actor}'s refresh of {row.name} ended without an answer, so the token may "
        f"be used up. An admin must store a good one: `earmark credentials put {row.name}`."
    )


def renew_refresh(command: RenewRefresh, tx: Tx) -> bool:
    row = find_credential(tx, command.name)
    if is_running := _is_refreshing(tx, row, command.refresher) and tx.now < (
        row.refresh_until or 0
    ):
        tx.put(replace(row, refresh_until=tx.now + command.lease))
    return is_running


def end_refresh(command: EndRefresh, tx: Tx) -> None:
    """A new token is taken however late it comes, unless an admin has stored one since."""
    row = find_credential(tx, command.name)
    if not _is_refreshing(tx, row, command.refresher):
        return
    if command.secret is not None:
        make_current(tx, *add_version(tx, row, command.secret), "refreshed")
    elif command.unused:
        tx.put(without_refresh(row))
    elif row.refresh_until is not None:
        tx.put(replace(row, refresh_until=None))
        tx.emit("alert.refresh_in_doubt", row.name, {"version": row.version})


def _is_refreshing(tx: Tx, row: CredentialRow, refresher: str) -> bool:
    """Callers name their own tries, and two agents may pick one name."""
    return (row.refresher, row.refreshing_actor) == (refresher, tx.caller.actor)
