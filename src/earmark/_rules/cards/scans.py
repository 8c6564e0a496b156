"""The scans that card rules make. Their SQL is in `_stores/sql/cards.sql`."""

from earmark._rules.base import Scan
from earmark._rules.budgets.rows import HoldRow
from earmark._rules.cards.rows import AuthRow, ChargeRow, TransactionRow
from earmark._values.times import Micros


class HoldsOf(Scan[HoldRow], frozen=True):
    sql_name = "holds_of_authorization"
    returns = HoldRow
    standing = False

    card: str
    auth: str

    def matches(self, row: HoldRow, now: Micros) -> bool:
        return row.auth == self.auth and row.card == self.card


class WaitingReservations(Scan[HoldRow], frozen=True):
    sql_name = "waiting_reservations"
    returns = HoldRow

    card: str

    def matches(self, row: HoldRow, now: Micros) -> bool:
        is_waiting = row.auth is None and row.state == "held" and not row.is_overdue(now)
        return is_waiting and row.card == self.card


class UnheldAuthorizations(Scan[AuthRow], frozen=True):
    sql_name = "unheld_authorizations"
    returns = AuthRow
    standing = False

    card: str

    def matches(self, row: AuthRow, now: Micros) -> bool:
        return row.unheld and row.card == self.card


class UnbookedTransactions(Scan[TransactionRow], frozen=True):
    sql_name = "unbooked_of_card"
    returns = TransactionRow
    standing = False

    card: str

    def matches(self, row: TransactionRow, now: Micros) -> bool:
        return row.unbooked != 0 and row.card == self.card


class RefundableCharges(Scan[ChargeRow], frozen=True):
    sql_name = "refundable_charges"
    returns = ChargeRow
    standing = False

    card: str
    currency: str
    auth: str | None = None

    def matches(self, row: ChargeRow, now: Micros) -> bool:
        is_ours = (row.card, row.currency) == (self.card, self.currency)
        return is_ours and row.refundable != 0 and self.auth in (None, row.auth)


class LatestRefundableCharges(RefundableCharges, frozen=True):
    limit = 50
