"""Closing a month, and reading its statements."""

from collections import defaultdict

from msgspec.structs import replace

from earmark._budgets.places import find_place, lock_tree, tree_locks
from earmark._budgets.rows import EnvelopeRow
from earmark._budgets.scans import EnvelopesUnder
from earmark._budgets.statements.changes import last_cursor
from earmark._budgets.statements.drafting import Draft, draw_up, exact, month_at, month_span
from earmark._budgets.statements.results import Statement
from earmark._budgets.statements.rows import StatementRow, StatementsOf, StatementsUnder
from earmark._budgets.sweeping import sweep_first
from earmark._core import args
from earmark._core.events import event
from earmark._core.guards import needs, reads
from earmark._core.operations import MAX_PAGE_OF_VALUES, Command, Listing, Query, operation
from earmark._core.paging import in_tree, rest_of_tree
from earmark._core.rows import Locks, Lookup, Scan, Tx
from earmark._core.values.amounts import amount_text, encode_json
from earmark._core.values.names import parent_of
from earmark._core.values.times import show_time, to_datetime
from earmark.errors import Invalid

STATEMENT_CLOSED = event(
    "statement.closed",
    "spend",
    lambda e: f"closed {e['month']} for {e.subject} at {e.money('total')}",
)


class CloseMonth(Command[list[Statement]], frozen=True):
    path: args.Envelope
    month: args.Month | None
    """By default, the last one that has ended."""
    by: args.Word = "kind"
    children: bool = False
    """Makes a statement for each envelope directly below, instead of one for all."""

    def likely_locks(self) -> Locks:
        return tree_locks(self.path)

    def repeats_safely(self) -> bool:
        return True


class GetStatement(Query[Statement], frozen=True):
    path: args.Envelope
    month: args.Month | None
    """By default, the one that is running."""
    by: args.Word = "kind"
    """For a draft. A closed month keeps its lines."""


class ListStatements(Listing[list[Statement]], frozen=True):
    prefix: args.Name | None
    month: args.Month | None
    limit: int | None = None

    @staticmethod
    def position(item: Statement) -> str:
        return in_tree(f"{item.envelope}//{item.month}")


class _StatementPage(Lookup[StatementRow], frozen=True):
    sql_name = "statement_page"
    returns = StatementRow

    first: str
    end: str | None
    month: str | None
    most: int | None


@operation("statements/close", guard=needs("manage", "path"), queue="slow")
def close_month(command: CloseMonth, tx: Tx) -> list[Statement]:
    """Close a month, and any open ones since the last statement. A repeat changes nothing."""
    lock_tree(tx, command.path)
    top = _envelope(tx, command.path)
    sweep_first(tx, top.path)
    below = tx.scan(EnvelopesUnder(top.path)) if command.children else ()
    envelopes = [x for x in below if parent_of(x.path) == top.path] if command.children else [top]
    stored = StatementsUnder(top.path) if command.children else StatementsOf(top.path)
    closed, months, drafts = _closed(tx, stored), {}, []
    for envelope in envelopes:
        last_ended = month_at(envelope, envelope.bounds("month", tx.now)[0] - 1)
        months[envelope.path] = month = command.month or last_ended
        if month > last_ended and not command.children:
            end = show_time(month_span(envelope, month)[1], tx.now)
            raise Invalid(f"{month} runs until {end} in {envelope.path}.", field="month")
        if month <= last_ended and _is_open(month, closed[envelope.path]):
            drafts.append(Draft(envelope, closed[envelope.path], month))
    seq = last_cursor(tx)
    for path, statements in draw_up(tx, top.path, drafts, command.by).items():
        has_news = any(each.lines or each.corrections for each in statements)
        envelope = tx.need(EnvelopeRow, path)
        joined_since = envelope.plan and not (closed[path] or statements[-1].plan)
        if has_news or not (command.children and (envelope.archived or joined_since)):
            closed[path] += [_store(tx, each, seq) for each in statements]
    found = [x for path in sorted(months) for x in _closed_with(months[path], closed[path])]
    if not found and not command.children:
        raise _before_the_first(closed[top.path][0])
    return found


def _closed_with(month: str, closed: list[Statement]) -> list[Statement]:
    """The month's statement and the earlier ones of the same step, so a repeat misses none."""
    step = next((each.closed_at for each in closed if each.month == month), None)
    return [each for each in closed if each.closed_at == step and each.month <= month]


def _store(tx: Tx, draft: Statement, seq: int) -> Statement:
    statement = replace(draft, closed_at=to_datetime(tx.now), closed_by=tx.caller.actor)
    tx.put(row := StatementRow(draft.envelope, draft.month, encode_json(statement).decode(), seq))
    data = {"month": row.month, "total": amount_text(exact(draft.total)), "digest": row.digest}
    tx.emit(STATEMENT_CLOSED, row.envelope, data)
    return statement


@operation("statements/get", guard=reads("spend", "path"), queue="slow")
def get_statement(query: GetStatement, tx: Tx) -> Statement:
    """Read a month's statement, or a draft of it if the month isn't closed."""
    envelope = _envelope(tx, query.path)
    closed = _closed(tx, StatementsOf(envelope.path))[envelope.path]
    running = month_at(envelope, tx.now)
    if not _is_open(running, closed):  # A later start day has moved the end of a closed month.
        running = month_at(envelope, month_span(envelope, closed[-1].month)[1])
    if (month := query.month or running) > running:
        raise Invalid(f"{month} hasn't begun in {envelope.path}.", field="month")
    if row := tx.get(StatementRow, envelope.path, month):
        return row.info()
    if not _is_open(month, closed):
        raise _before_the_first(closed[0])
    return draw_up(tx, envelope.path, [Draft(envelope, closed, month)], query.by)[envelope.path][-1]


@operation("statements/list", lists="spend", page_size=MAX_PAGE_OF_VALUES)
def list_statements(query: ListStatements, tx: Tx) -> list[Statement]:
    """List the statements of an envelope and those below it."""
    if query.prefix is not None:
        find_place(tx, query.prefix)
    page = _StatementPage(*rest_of_tree(query.prefix, query.after), query.month, query.limit)
    return [row.info() for row in tx.stream(page)]


def _envelope(tx: Tx, path: str) -> EnvelopeRow:
    place = find_place(tx, path)
    if place.delegations:
        raise Invalid(f"{path} is a delegation. Only envelopes have statements.", field="envelope")
    return place.home


def _closed(tx: Tx, stored: Scan[StatementRow]) -> defaultdict[str, list[Statement]]:
    closed = defaultdict[str, list[Statement]](list)
    for row in sorted(tx.scan(stored), key=lambda row: row.month):
        closed[row.envelope].append(row.info())
    return closed


def _is_open(month: str, closed: list[Statement]) -> bool:
    return not closed or closed[-1].month < month


def _before_the_first(first: Statement) -> Invalid:
    return Invalid(
        f"The statements of {first.envelope} begin with {first.month}. For the time before, use "
        "`earmark report`.",
        field="month",
    )
