"""`em.reconcile` and `em.bills`"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from inspect import iscoroutinefunction
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, get_args

from msgspec.structs import replace

from earmark._bills.mapping import read_mapping
from earmark._bills.options import (
    ENVELOPE_TAG,
    HOLD_TAG,
    BillOptions,
    Columns,
    Cost,
    DateOrder,
    DecimalMark,
    parse_currency,
    parse_encoding,
    parse_rates,
)
from earmark._client.flows import Flow, blocking
from earmark._client.twins import Acting, Awaiting, Blocking, operation
from earmark._queries.bills import GetBillTerms, ListBills, PlanReconcile
from earmark._results.bills import Bill, Reconciliation, Unmatched
from earmark._rules.bills.importing import Reconcile, RemoveBill
from earmark._values.amounts import Amount
from earmark._values.names import maybe_word, parse_flag, parse_name, parse_word, quoted
from earmark._values.periods import parse_month
from earmark._wire.arguments import maybe_count, maybe_path, parse_choice
from earmark.errors import Invalid

if TYPE_CHECKING:
    from earmark._bills.delivery import Delivery

File: TypeAlias = str | PathLike[str]


class ReconcileCalls(Acting):
    @operation
    def reconcile(
        self,
        files: File | Iterable[File],
        envelope: str,
        *,
        dry_run: bool = False,
        final: bool | None = None,
        unmatched: Unmatched | None = None,
        source: str | None = None,
        mapping: File | None = None,
        hold_tag: str = HOLD_TAG,
        envelope_tag: str = ENVELOPE_TAG,
        totals_only: bool = False,
        rates: Mapping[str, Amount] | None = None,
        currency: str | None = None,
        cost: Cost = "billed",
        amount_column: str | None = None,
        date_column: str | None = None,
        currency_column: str | None = None,
        resource_column: str | None = None,
        tags_column: str | None = None,
        date_order: DateOrder | None = None,
        decimal_mark: DecimalMark | None = None,
        micros: bool | None = None,
        encoding: str | None = None,
        on_progress: Callable[[int, int], object] | None = None,
    ) -> Flow[Reconciliation]:
        """Set a provider's bill against what was booked, in place of its last delivery.

        Pass all the files of a delivery at once. The options are those of `earmark reconcile`.
        `on_progress` gets the bytes read and the bytes in all; with the async client, in a thread.
        It needs the extra: pip install 'earmark[bills]'.
        """
        many = isinstance(files, Iterable) and not isinstance(files, str)
        paths = [_path(each, "files") for each in (files if many else [files])]  # type: ignore[union-attr]
        if not paths:
            raise Invalid("Name at least one file of the bill.", field="files")
        path, match_holds = (
            parse_name(envelope, "envelope"),
            not parse_flag(totals_only, "totals_only"),
        )
        dry_run, final = parse_flag(dry_run, "dry_run"), _maybe_flag(final, "final")
        unmatched = unmatched and parse_choice(unmatched, "unmatched", get_args(Unmatched))
        if on_progress is not None and (
            iscoroutinefunction(on_progress) or not callable(on_progress)
        ):
            raise Invalid("on_progress must be a plain function.", field="on_progress")
        columns = amount_column, date_column, currency_column, resource_column, tags_column
        options = BillOptions(
            envelope=path,
            source=maybe_word(source, "source"),
            rates=parse_rates({} if rates is None else rates),
            currency=None if currency is None else parse_currency(currency),
            columns=Columns(*(maybe_word(name, "column's name") for name in columns)),
            cost=parse_choice(cost, "cost", get_args(Cost)),
            date_order=date_order and parse_choice(date_order, "date_order", get_args(DateOrder)),
            decimal_mark=decimal_mark
            and parse_choice(decimal_mark, "decimal_mark", get_args(DecimalMark)),
            micros=_maybe_flag(micros, "micros"),
            encoding=None if encoding is None else parse_encoding(encoding),
            hold_tag=parse_word(hold_tag, "hold tag") if match_holds else None,
            envelope_tag=parse_word(envelope_tag, "envelope tag"),
            rules=(),
        )
        if mapping is not None:
            rules = yield from blocking(partial(read_mapping, _path(mapping, "mapping"), path))
            options = replace(options, rules=rules)
        terms = yield from self._ask(GetBillTerms(path, match_holds))
        options = replace(
            options, unit=terms.unit, tz=terms.tz, zones=terms.zones, resources=terms.resources
        )
        delivery = yield from blocking(partial(_read, paths, options, on_progress))
        asked = (path, terms.unit, delivery.statements, delivery.rows, final, unmatched or None)
        if dry_run:
            outcome = yield from self._ask(PlanReconcile(*asked))
        else:
            outcome = yield from self._send(Reconcile(*asked))
        return replace(outcome, notes=delivery.notes + outcome.notes)


class BillCalls(Acting):
    @operation
    def list(
        self, envelope: str | None = None, *, limit: int | None = 1000
    ) -> Flow[builtins.list[Bill]]:
        """The bills that were imported in or below an envelope, latest period first."""
        return self._ask(ListBills(maybe_path(envelope), maybe_count(limit, "limit")))

    @operation
    def remove(self, envelope: str, source: str, period: str) -> Flow[Bill]:
        """Take a bill out. Its holds and its month count again what was booked."""
        path = parse_name(envelope, "envelope")
        return self._send(RemoveBill(path, parse_word(source, "source"), parse_month(period)))


class Bills(BillCalls, Blocking):
    """What `reconcile` has imported."""


class AsyncBills(BillCalls, Awaiting):
    """What `reconcile` has imported."""


def _read(
    paths: list[Path], options: BillOptions, on_progress: Callable[[int, int], object] | None
) -> Delivery:
    from earmark._bills.delivery import read_delivery  # DuckDB is slow to load, and optional.

    return read_delivery(paths, options, on_progress or (lambda done, in_all: None))


def _path(value: object, field: str) -> Path:
    if not isinstance(value, str | PathLike) or "\0" in str(value):
        raise Invalid(f"{field} takes a file's path, not {quoted(value)}.", field=field)
    return Path(value)


def _maybe_flag(value: object, field: str) -> bool | None:
    return None if value is None else parse_flag(value, field)
