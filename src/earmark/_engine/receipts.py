"""Stored answers, so that a command that is sent again gets its first answer."""

from functools import cache
from typing import Any, get_args, get_origin

import msgspec

from earmark._engine.jobs import Idempotency
from earmark._rules.base import Command, Row, Scan, Tx
from earmark._values.times import DAY, Micros

KEPT_FOR = DAY


class Receipt(Row, frozen=True, gc=False):
    table = "receipts"
    key_columns = ("request",)

    request: str
    at: Micros
    answer: str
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


@cache
def answer_type(kind: type) -> Any:
    """The `T` of the `Command[T]` or `Query[T]` that a class derives from."""
    for base in vars(kind).get("__orig_bases__", ()):
        if get_origin(base) is not None:
            return get_args(base)[0]
    return answer_type(kind.__mro__[1])


def first_answer(command: Command[Any], receipt: Receipt) -> Any:
    return msgspec.json.decode(receipt.answer, type=answer_type(type(command)))


def keep_answer(tx: Tx, answer: object, under: Idempotency | None = None) -> None:
    text = msgspec.json.encode(answer).decode()
    if under is None:
        tx.put(Receipt(tx.request_id, tx.now, text))
    else:
        tx.put(Receipt(under.key, tx.now, text, under.fingerprint, tx.request_id))
    # One request in 256 clears up to twice that many, so old receipts need no sweeper.
    if tx.request_id.endswith("00"):
        for receipt in tx.scan(OldReceipts(tx.now - KEPT_FOR)):
            tx.delete(receipt)
