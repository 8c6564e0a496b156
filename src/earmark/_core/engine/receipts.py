"""Stored answers, so that a command that is sent again gets its first answer."""

from typing import Any

import msgspec

from earmark._core.engine.jobs import Idempotency
from earmark._core.operations import Command
from earmark._core.rows import Row, Scan, Tx
from earmark._core.values.times import DAY, Micros

KEPT_FOR = DAY


class Receipt(Row, frozen=True, gc=False):
    table = "receipts"
    key_columns = ("request",)

    request: str
    at: Micros
    answer: str
    """If it is empty, the receipt only says that a resend was answered."""
    fingerprint: str | None = None
    first: str | None = None
    """With these two, `request` stands for a caller's idempotency key, first used by `first`."""


class OldReceipts(Scan[Receipt], frozen=True):
    sql_name = "old_receipts"
    returns = Receipt
    limit = 512
    standing = False
    sees_new_rows = False

    before: Micros

    def matches(self, row: Receipt, now: Micros) -> bool:
        return True


def first_answer(command: Command[Any], receipt: Receipt) -> Any:
    return msgspec.json.decode(receipt.answer, type=command.operation.answer)


def keep_answer(tx: Tx, answer: object, under: Idempotency | None = None) -> None:
    text = msgspec.json.encode(answer).decode()
    if under is None:
        _keep(tx, Receipt(tx.request_id, tx.now, text))
    else:
        _keep(tx, Receipt(under.key, tx.now, text, under.fingerprint, tx.request_id))


def use_up(tx: Tx) -> None:
    """From now on, a try of this request can only repeat what it was granted."""
    if tx.get(Receipt, tx.request_id) is None:
        _keep(tx, Receipt(tx.request_id, tx.now, ""))


def _keep(tx: Tx, new: Receipt) -> None:
    tx.put(new)
    # One request in 256 clears up to twice that many, so old receipts need no sweeper.
    if tx.request_id.endswith("00"):
        for receipt in tx.scan(OldReceipts(tx.now - KEPT_FOR)):
            tx.delete(receipt)
