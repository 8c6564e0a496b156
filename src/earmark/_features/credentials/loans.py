"""Lending a key, and hearing that the provider rejected it."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from earmark._core import args
from earmark._core.freezes import refuse_if_frozen
from earmark._core.guards import needs
from earmark._core.operations import operation
from earmark._core.rows import Scan, Tx, refuse_if_used_up
from earmark._core.values.times import MINUTE, Micros, maybe_datetime, show_time, to_datetime
from earmark._features.credentials.events import ALERT_CREDENTIAL_REJECTED, CREDENTIAL_LENT
from earmark._features.credentials.results import Rejection
from earmark._features.credentials.rows import (
    LoanRow,
    OnCredential,
    SecretRow,
    Version,
    find_credential,
    find_secret,
    opened,
)
from earmark.errors import Invalid, Outdated


class Loan(Struct, frozen=True):
    id: str
    name: str
    version: int
    secret: str
    expires_at: datetime

    def __repr__(self) -> str:
        return f"<Loan of {self.name}, version {self.version}>"


class _LapsedLoans(Scan[LoanRow], frozen=True):
    sql_name = "lapsed_loans"
    returns = LoanRow
    limit = 100
    standing = sees_new_rows = False

    name: str

    def matches(self, row: LoanRow, now: Micros) -> bool:
        return row.expires_at <= now


class Borrow(OnCredential[Loan], frozen=True):
    lease: args.Lease = MINUTE

    def repeats_safely(self) -> bool:
        return True  # And it must: a stored answer would hold the key in the clear.


class TendLoan(OnCredential[bool], frozen=True):
    """Answers whether the loan was still running."""

    id: args.Word

    def repeats_safely(self) -> bool:
        return True


class RenewLoan(TendLoan, frozen=True):
    pass


class ReturnLoan(TendLoan, frozen=True):
    pass


class ReportRejection(OnCredential[Rejection], frozen=True):
    version: Version


@operation("credentials/borrow", guard=needs("borrow"), grant=True)
def borrow(command: Borrow, tx: Tx) -> Loan:
    """Borrow a credential's current API key under a lease."""
    credential = find_credential(tx, command.name)
    refuse_if_frozen(tx, credential.name)
    secret = find_secret(tx, credential, None)
    if credential.version is None:
        why = _how_it_ended(tx, secret) if secret.ended else "Its only key is still staged."
        raise Outdated(
            f"{secret.name} has no key to lend. {why} An admin must store a new one.",
            name=secret.name,
            actor=secret.ended_by,
        )
    id = "l_" + tx.request_id
    earlier = tx.get(LoanRow, id) if tx.resent else None
    if earlier is None or earlier.expires_at <= tx.now or earlier.version != secret.version:
        refuse_if_used_up(tx)
        tx.emit(CREDENTIAL_LENT, secret.name, {"version": secret.version})
    for lapsed in tx.scan(_LapsedLoans(secret.name)):
        tx.delete(lapsed)
    until = tx.now + command.lease
    tx.put(LoanRow(id, secret.name, secret.version, tx.caller.actor, command.lease, until))
    return Loan(id, secret.name, secret.version, opened(tx, secret), to_datetime(until))


@operation("credentials/renew", guard=needs("borrow"), queue="heartbeat")
def renew_loan(command: RenewLoan, tx: Tx) -> bool:
    """Renew the lease on a borrowed credential."""
    if loan := _running(tx, command):
        tx.put(replace(loan, expires_at=tx.now + loan.lease))
    return loan is not None


@operation("credentials/return", guard=needs("borrow"), rate_limited=False)
def return_loan(command: ReturnLoan, tx: Tx) -> bool:
    """Give a borrowed credential back."""
    if loan := _running(tx, command):
        tx.delete(loan)
    return loan is not None


@operation("credentials/rejected", guard=needs("borrow"))
def report_rejection(command: ReportRejection, tx: Tx) -> Rejection:
    """Report that the provider rejected a credential with a 401, and learn why."""
    credential = find_credential(tx, command.name)
    secret = find_secret(tx, credential, command.version)
    if secret.state == "staged":
        raise Invalid(
            f"Version {secret.version} of {secret.name} was never lent. Name the one that you got.",
            field="version",
        )
    replaced = credential.version not in (None, secret.version)
    if secret.ended is not None:
        then = f"Version {credential.version} is current." if replaced else "There is no other."
        message = f"{_how_it_ended(tx, secret)} {then}"
    else:
        message = (
            f"Nobody has rotated or revoked version {secret.version} of {secret.name} here. Its "
            "owner is alerted; stop using it until a probe finds it working."
        )
        _doubt(tx, secret)
    ending = secret.ended, secret.ended_by, maybe_datetime(secret.ended_at)
    return Rejection(secret.name, secret.version, replaced, *ending, message)


def _doubt(tx: Tx, secret: SecretRow) -> None:
    """An agent's word is no probe: it can take "working" away, but can't make a key "dead"."""
    if secret.health == "dead" or (secret.remark or "").endswith(" got a 401"):
        return
    remark = f"{tx.caller.actor} got a 401"
    tx.put(replace(secret, health="unverified", probed_at=None, remark=remark))
    tx.emit(ALERT_CREDENTIAL_REJECTED, secret.name, {"version": secret.version})


def _how_it_ended(tx: Tx, secret: SecretRow) -> str:
    at = show_time(secret.ended_at or 0, tx.now)
    return f"{secret.ended_by} {secret.ended} version {secret.version} of {secret.name} at {at}."


def _running(tx: Tx, command: TendLoan) -> LoanRow | None:
    find_credential(tx, command.name)
    loan = tx.get(LoanRow, command.id)
    is_own = loan and (loan.name, loan.actor) == (command.name, tx.caller.actor)
    return loan if loan and is_own and tx.now < loan.expires_at else None
