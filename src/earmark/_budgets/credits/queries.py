"""Listing credits."""

from earmark._budgets.credits.drawing import roll_all_over
from earmark._budgets.credits.results import Credit
from earmark._budgets.credits.rows import CreditRow, credit_id
from earmark._budgets.places import find_place
from earmark._budgets.queries.catching_up import catch_up
from earmark._budgets.rows import EnvelopeRow
from earmark._core import args
from earmark._core.operations import Listing, operation
from earmark._core.paging import in_time, page_of, time_and_id
from earmark._core.rows import Lookup, Tx
from earmark._core.values.names import root_of
from earmark._core.values.times import Micros, to_micros


class ListCredits(Listing[list[Credit]], frozen=True):
    prefix: args.Name | None
    all: bool = False
    """Also those that are used up, expired or revoked."""
    limit: int | None = None

    @staticmethod
    def position(item: Credit) -> str:
        return in_time(item.granted_at, item.id)


class _CreditPage(Lookup[CreditRow], frozen=True):
    sql_name = "credit_page"
    returns = CreditRow

    path: str | None
    only_valid: bool | None
    since: Micros | None
    id: str | None
    most: int | None


class _YetToRoll(Lookup[EnvelopeRow], frozen=True):
    sql_name = "yet_to_roll"
    returns = EnvelopeRow

    path: str | None


@operation("credits/list", lists="spend")
def list_credits(query: ListCredits, tx: Tx) -> list[Credit]:
    """List the credits of an envelope and those below it, oldest first."""
    if query.prefix is not None:
        find_place(tx, query.prefix, create=True)
    found: list[Credit] = []
    after, size = time_and_id(query.after), query.limit
    while True:
        page = list(tx.stream(_CreditPage(query.prefix, not query.all or None, *after, size)))
        found += _as_of_now(tx, query, {row.id: row.envelope for row in page})
        if size is None or len(page) < size or len(found) >= (query.limit or 0):
            break
        after, size = (page[-1].granted_at, page[-1].id), 2 * size
    found = found[: query.limit]
    # An envelope's first rollover makes a credit that the store hasn't got, dated now.
    if len(found) != query.limit or any(to_micros(x.granted_at) >= tx.now for x in found):
        paths = [row.path for row in tx.stream(_YetToRoll(query.prefix))]
        found += _as_of_now(tx, query, {credit_id(tx, path, ""): path for path in paths})
    return page_of(query, found, query.limit)


def _as_of_now(tx: Tx, query: ListCredits, envelope_of: dict[str, str]) -> list[Credit]:
    envelopes = tx.existing([(EnvelopeRow, path) for path in {*envelope_of.values()}])
    catch_up(tx, {root_of(envelope.path) for envelope in envelopes})
    roll_all_over(tx, envelopes)
    rows: list[CreditRow] = tx.existing([(CreditRow, id) for id in envelope_of])
    credits = (row.info(tx.need(EnvelopeRow, row.envelope).unit, tx.now) for row in rows)
    return [each for each in credits if query.all or each.state == "active"]
