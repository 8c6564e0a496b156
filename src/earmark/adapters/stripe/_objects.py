"""The parts of Stripe's JSON that count. A field that money doesn't depend on may be missing."""

from typing import Annotated, Generic, TypeAlias, TypeVar

from msgspec import Meta, Struct

T = TypeVar("T")

Id: TypeAlias = Annotated[str, Meta(pattern=r"^[!-~]{1,200}\Z")]
Currency: TypeAlias = Annotated[str, Meta(pattern=r"^[A-Za-z]{3}\Z")]
Seconds: TypeAlias = Annotated[int, Meta(ge=0, le=2**33)]
Signed: TypeAlias = Annotated[int, Meta(ge=-(10**15), le=10**15)]
Minor: TypeAlias = Annotated[int, Meta(ge=0, le=10**15)]


class Expanded(Struct):
    id: Id


class Merchant(Struct):
    name: str | None = None
    category_code: str | None = None


class Transaction(Struct):
    id: Id
    type: str
    amount: Signed
    currency: Currency
    created: Seconds
    card: Id | Expanded
    authorization: Id | Expanded | None = None
    merchant_data: Merchant | None = None


class Decision(Struct):
    amount: Minor
    approved: bool


class Details(Struct):
    cashback_amount: Minor | None = None


class PendingRequest(Struct):
    amount: Minor
    currency: Currency
    is_amount_controllable: bool = False
    amount_details: Details | None = None


class Authorization(Struct):
    id: Id
    amount: Minor
    approved: bool
    status: str
    currency: Currency
    created: Seconds
    card: Id | Expanded
    merchant_data: Merchant | None = None
    pending_request: PendingRequest | None = None
    request_history: tuple[Decision, ...] = ()
    transactions: tuple[Transaction | Id, ...] = ()


class Heading(Struct):
    type: str


class Data(Struct, Generic[T]):
    object: T


class Event(Struct, Generic[T]):
    id: Id
    created: Seconds
    data: Data[T]
