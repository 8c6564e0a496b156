"""Where alerts go, and how far each place has got. One server at a time delivers to each."""

from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from earmark._results.access import Webhook
from earmark._rules.base import Columns, Command, Locks, Lookup, Row, Scan, Tx
from earmark._values.times import HOUR, SECOND, Micros, maybe_datetime
from earmark.errors import Invalid, NotFound

MAX_WEBHOOKS = 32
DELIVERY_LEASE = 30 * SECOND
_LOCK = "webhooks"


class WebhookRow(Row, frozen=True):
    table = "webhooks"
    key_columns = ("name",)

    name: str
    host: str
    sealed_url: str
    sealed_secret: str
    slack: bool
    position: int
    """The journal's cursor, up to which all was delivered."""
    courier: str | None = None
    busy_until: Micros = 0
    """The end of the courier's lease, or of the pause after a failure."""
    failures: int = 0
    last_failure: str | None = None
    delivered_at: Micros | None = None

    def info(self) -> Webhook:
        progress = self.position, self.failures, self.last_failure
        return Webhook(
            self.name, self.host, self.slack, *progress, maybe_datetime(self.delivered_at)
        )


class AllWebhooks(Scan[WebhookRow], frozen=True):
    sql_name = "webhook_list"
    returns = WebhookRow
    standing = False

    def matches(self, row: WebhookRow, now: Micros) -> bool:
        return True


class _Cursor(Columns, frozen=True):
    seq: int


class _LastCursor(Lookup[_Cursor], frozen=True):
    sql_name = "last_cursor"
    returns = _Cursor


class Destination(Struct, frozen=True):
    url: str
    secret: str
    slack: bool
    position: int

    def __repr__(self) -> str:
        return "<Destination>"


class SetWebhook(Command[Webhook], frozen=True):
    name: str
    url: str
    secret: str
    slack: bool


class RemoveWebhook(Command[None], frozen=True):
    name: str


class RaiseTestAlert(Command[str], frozen=True):
    """Answers with the id that the alert carries."""


class TakeDelivery(Command[Destination | None], frozen=True):
    name: str
    courier: str

    def own_locks(self) -> Locks:
        return ((_LOCK, True),)

    def repeats_safely(self) -> bool:
        return True  # And it must: a stored answer would hold the secrets in the clear.


class NoteDelivery(Command[bool], frozen=True):
    """Answers whether the courier may go on."""

    name: str
    courier: str
    position: int
    delivered: bool = False
    failure: str | None = None
    last: bool = False

    def own_locks(self) -> Locks:
        return ((_LOCK, True),)

    def repeats_safely(self) -> bool:
        return True


def set_webhook(command: SetWebhook, tx: Tx) -> Webhook:
    tx.lock(_LOCK)
    name, earlier = command.name, tx.get(WebhookRow, command.name)
    if earlier is None and len(tx.scan(AllWebhooks())) >= MAX_WEBHOOKS:
        raise Invalid(f"A ledger has at most {MAX_WEBHOOKS} webhooks. Remove one.", field="name")
    # A corrected address still gets what the wrong one missed.
    position = earlier.position if earlier else max(row.seq for row in tx.stream(_LastCursor()))
    sealed = tx.seal(command.url, _label(name)), tx.seal(command.secret, _label(name))
    tx.put(row := WebhookRow(name, urlsplit(command.url).netloc, *sealed, command.slack, position))
    tx.emit("webhook.set", name, {"host": row.host})
    return row.info()


def remove_webhook(command: RemoveWebhook, tx: Tx) -> None:
    tx.lock(_LOCK)
    row = tx.get(WebhookRow, command.name)
    if row is None:
        raise NotFound(f"There is no webhook {command.name}.", name=command.name)
    tx.delete(row)
    tx.emit("webhook.removed", row.name, {})


def raise_test_alert(command: RaiseTestAlert, tx: Tx) -> str:
    tx.emit("alert.test", "*", {}, tx.request_id)
    return tx.request_id


def take_delivery(command: TakeDelivery, tx: Tx) -> Destination | None:
    tx.lock(_LOCK)
    row = tx.get(WebhookRow, command.name)
    if row is None or (tx.now < row.busy_until and row.courier != command.courier):
        return None
    tx.put(replace(row, courier=command.courier, busy_until=tx.now + DELIVERY_LEASE))
    url, secret = (
        tx.unseal(each, _label(row.name)) for each in (row.sealed_url, row.sealed_secret)
    )
    return Destination(url, secret, row.slack, row.position)


def note_delivery(command: NoteDelivery, tx: Tx) -> bool:
    tx.lock(_LOCK)
    row = tx.get(WebhookRow, command.name)
    if row is None or row.courier != command.courier:
        return False
    row = replace(row, position=max(row.position, command.position))
    if command.delivered:
        row = replace(row, failures=0, last_failure=None, delivered_at=tx.now)
    if command.failure is not None:
        pause = min(HOUR, SECOND << min(row.failures, 12))
        row = replace(row, failures=row.failures + 1, last_failure=command.failure)
        tx.put(replace(row, courier=None, busy_until=tx.now + pause))
    elif command.last:
        tx.put(replace(row, courier=None, busy_until=0))
    else:
        tx.put(replace(row, busy_until=tx.now + DELIVERY_LEASE))
    return command.failure is None


def _label(name: str) -> str:
    return f"the webhook {name}"
