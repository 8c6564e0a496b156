"""Trading a single-use token for the next, once for all agents."""

from typing import Literal

from msgspec.structs import replace

from earmark._core import args
from earmark._core.freezes import refuse_if_frozen
from earmark._core.guards import needs
from earmark._core.operations import operation
from earmark._core.rows import Tx, refuse_if_used_up
from earmark._core.values.times import MINUTE
from earmark._features.credentials.events import ALERT_REFRESH_IN_DOUBT, CREDENTIAL_REFRESHING
from earmark._features.credentials.rows import CredentialRow, OnCredential, Version, find_credential
from earmark._features.credentials.versions import add_version, make_current, without_refresh
from earmark.errors import InDoubt

RefreshTurn = Literal["yours", "wait", "done"]


class StartRefresh(OnCredential[RefreshTurn], frozen=True):
    version: Version
    refresher: args.Word
    lease: args.Lease = MINUTE

    def repeats_safely(self) -> bool:
        return True


class RenewRefresh(OnCredential[bool], frozen=True):
    refresher: args.Word
    lease: args.Lease = MINUTE

    def repeats_safely(self) -> bool:
        return True


class EndRefresh(OnCredential[None], frozen=True):
    refresher: args.Word
    secret: args.Secret | None
    unused: bool = False
    """Without a new secret: whether it is certain that the provider never took the old one."""

    def repeats_safely(self) -> bool:
        return True


@operation("credentials/start-refresh", guard=needs("refresh"), grant=True)
def start_refresh(command: StartRefresh, tx: Tx) -> RefreshTurn:
    """Ask to be the one agent that refreshes a single-use token. You may be told to wait."""
    row = find_credential(tx, command.name)
    if row.version != command.version:
        return "done"
    if row.refresher is None:
        refuse_if_used_up(tx)
        refuse_if_frozen(tx, row.name)
        who = {"refresher": command.refresher, "refreshing_actor": tx.caller.actor}
        tx.put(replace(row, refresh_until=tx.now + command.lease, **who))
        tx.emit(CREDENTIAL_REFRESHING, row.name, {"version": row.version})
        return "yours"
    if tx.now < (row.refresh_until or 0):
        return "yours" if _is_refreshing(tx, row, command.refresher) else "wait"
    # Providers answer a second use by revoking all that came from the token.
    raise InDoubt(
        f"{row.refreshing_actor}'s refresh of {row.name} ended without an answer, so the token may "
        f"be used up. An admin must store a good one: `earmark credentials put {row.name}`."
    )


@operation("credentials/renew-refresh", guard=needs("refresh"), queue="heartbeat")
def renew_refresh(command: RenewRefresh, tx: Tx) -> bool:
    """Renew the lease on refreshing a credential."""
    row = find_credential(tx, command.name)
    is_running = _is_refreshing(tx, row, command.refresher) and tx.now < (row.refresh_until or 0)
    if is_running:
        tx.put(replace(row, refresh_until=tx.now + command.lease))
    return is_running


@operation("credentials/end-refresh", guard=needs("refresh"), rate_limited=False)
def end_refresh(command: EndRefresh, tx: Tx) -> None:
    """Finish refreshing a credential, and store the token that you got.

    A new token is taken however late it comes, unless an admin has stored one since.
    """
    row = find_credential(tx, command.name)
    if not _is_refreshing(tx, row, command.refresher):
        return
    if command.secret is not None:
        make_current(tx, *add_version(tx, row, command.secret), "refreshed")
    elif command.unused:
        tx.put(without_refresh(row))
    elif row.refresh_until is not None:
        tx.put(replace(row, refresh_until=None))
        tx.emit(ALERT_REFRESH_IN_DOUBT, row.name, {"version": row.version})


def _is_refreshing(tx: Tx, row: CredentialRow, refresher: str) -> bool:
    """Callers name their own tries, and two agents may pick one name."""
    return (row.refresher, row.refreshing_actor) == (refresher, tx.caller.actor)
