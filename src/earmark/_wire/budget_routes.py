"""The operations on money."""

from functools import partial
from typing import Any, Literal

from msgspec import UNSET

from earmark._queries import listings, planning
from earmark._queries.estimates import ListEstimates
from earmark._queries.report import GetReport
from earmark._queries.status import GetStatus, ListStatuses
from earmark._results import HoldState, Limit
from earmark._results.planning import RequestState
from earmark._rules.budgets import delegations, envelopes, holds, requests, settling
from earmark._values.amounts import amount_text, parse_amount, to_decimal
from earmark._values.names import parse_word
from earmark._values.periods import Period, parse_period, parse_zone
from earmark._values.times import DAY, HOUR, MINUTE
from earmark._wire.arguments import MAX_LIMITS, MAX_THRESHOLDS, parse_pad, parse_thresholds
from earmark._wire.kinds import (
    ACTOR,
    AMOUNT,
    DURATION,
    FLAG,
    KEY,
    MOMENT,
    NAME,
    NOTE,
    SIGNED_AMOUNT,
    WORD,
    Field,
    Kind,
    choice,
    count,
    many,
    nullable,
    shape,
)
from earmark._wire.routes import (
    DESCRIPTION,
    ENVELOPE,
    ID,
    ON_HOLD,
    ONLY_OWN,
    PREFIX,
    listing,
    route,
)
from earmark.errors import Invalid

_PERIOD = Kind(choice(Period).schema, lambda value, _: parse_period(value))
_CAP = Kind(AMOUNT.schema, lambda value, field: to_decimal(parse_amount(value, field)))
_LIMIT = shape(
    Limit, Field("cap", _CAP), Field("period", _PERIOD, None), Field("per_actor", FLAG, False)
)
_SHARES = Kind(
    many(Kind(AMOUNT.schema | {"examples": ["80%"]}, AMOUNT.read), MAX_THRESHOLDS).schema,
    lambda value, _: parse_thresholds(value),
    lambda shares: [f"{amount_text(100 * parse_amount(share))}%" for share in shares],
)
_PAD = Kind(AMOUNT.schema | {"examples": ["auto", 2]}, lambda value, _: parse_pad(value))
_SETTINGS = shape(
    envelopes.Settings,
    Field("path", NAME),
    Field("cap", nullable(AMOUNT), UNSET),
    Field("unit", nullable(Kind(WORD.schema, partial(parse_word, max_bytes=32))), UNSET),
    Field("period", nullable(_PERIOD), UNSET),
    Field("tz", nullable(Kind(WORD.schema, lambda value, _: parse_zone(value))), UNSET),
    Field("max_hold", nullable(AMOUNT), UNSET),
    Field("limits", many(_LIMIT, MAX_LIMITS), UNSET),
    Field("enforce", FLAG, UNSET),
    Field("alert_at", _SHARES, UNSET),
    Field("pad", nullable(_PAD), UNSET),
)
_ALL_SETTINGS = Field(
    "envelopes", many(_SETTINGS, envelopes.MAX_ENVELOPES_AT_ONCE), attribute="settings"
)

_PATH = Field("path", NAME)
_NEW_TERMS = Field("ttl", DURATION, None), Field("amount", AMOUNT, None)
_AT = Field("at", MOMENT, None)


def _reserve(**given: Any) -> holds.Reserve:
    if (given["at_least"] or 0) > given["amount"]:
        raise Invalid("at_least must not be more than the amount.", field="at_least")
    return holds.Reserve(**given)


def _delegate(**given: Any) -> delegations.Delegate:
    if "/" not in given["path"]:
        raise Invalid("A delegation's path is an envelope's, then / and a name.", field="path")
    return delegations.Delegate(**given)


# fmt: off
ROUTES = (
    route("reserve", holds.Reserve, "Check that an amount fits and set it aside, in one step.",
        ENVELOPE, Field("amount", AMOUNT), *DESCRIPTION, Field("ttl", DURATION, 30 * MINUTE),
        Field("at_least", AMOUNT, None),
        Field("on_expire", choice(Literal["release", "doubt"]), "release"), make=_reserve),
    route("commit", settling.Commit, "Record what a hold spent; without `actual`, as an estimate.",
        *ON_HOLD, Field("actual", AMOUNT, None), ONLY_OWN),
    route("release", settling.Release, "Give a hold's room back, as nothing was spent.",
        *ON_HOLD, Field("attempt", count(0), None), Field("only_undo_replay", FLAG, False),
        Field("keeps_doubt", FLAG, False), ONLY_OWN),
    route("book", settling.Book, "Record spend that has happened. A negative amount is a refund.",
        ENVELOPE, Field("amount", SIGNED_AMOUNT), *DESCRIPTION, _AT),
    route("status", GetStatus, "What is spent, reserved and available.", ENVELOPE, _AT),
    listing("statuses", ListStatuses, "Every envelope and open delegation, parents first.",
        PREFIX, _AT),
    route("briefing", planning.GetBriefing, "The room, who holds what and why, and recent spend.",
        ENVELOPE),
    route("curve", planning.GetCurve, "Spend so far through the period.", ENVELOPE),
    route("report", GetReport, "Spend by actor, kind, envelope or label.",
        ENVELOPE, Field("period", WORD, None), Field("by", WORD, "actor")),
    listing("estimates", ListEstimates, "How far estimates were off, by actor and kind.",
        PREFIX, Field("within", DURATION, 30 * DAY)),

    route("holds/get", listings.GetHold, "A hold or a booking as it stands.", ID),
    listing("holds/list", listings.ListHolds, "Holds and bookings, newest first.",
        PREFIX, Field("state", choice(HoldState, "open"), None), Field("actor", WORD, None)),
    route("holds/extend", holds.Extend, "Keep a hold for longer, or grow it to a new total.",
        *ON_HOLD, *_NEW_TERMS, ONLY_OWN),
    route("holds/doubt", settling.Doubt, "Keep a hold's room until it is known what it spent.",
        *ON_HOLD, Field("cause", WORD, "an unknown outcome")),
    route("holds/adjust", settling.Adjust, "Correct what a hold has booked.",
        *ON_HOLD, Field("actual", SIGNED_AMOUNT), Field("reason", NOTE, None)),

    route("envelopes/set", envelopes.SetEnvelopes, "Create envelopes, or change what is passed.",
        _ALL_SETTINGS, Field("only_if_missing", FLAG, False)),
    route("envelopes/plan", listings.PlanEnvelopes, "What setting them would change.",
        _ALL_SETTINGS),
    route("envelopes/top-up", envelopes.TopUp, "Raise a cap for the current period only.",
        _PATH, Field("amount", AMOUNT), Field("reason", NOTE, None),
        Field("period", nullable(choice(Period, "own")), "own"), Field("actor", ACTOR, None)),
    route("envelopes/get", listings.GetEnvelope, "An envelope's settings.", _PATH),
    listing("envelopes/list", listings.ListEnvelopes, "Envelopes' settings, parents first.",
        PREFIX),

    route("delegate", delegations.Delegate, "Set an amount aside as the sub-envelope at `path`.",
        _PATH, Field("amount", AMOUNT), Field("key", KEY, None), Field("ttl", DURATION, HOUR),
        make=_delegate),
    route("delegations/extend", delegations.ExtendDelegation, "Keep it for longer, or grow it.",
        ID, _PATH, *_NEW_TERMS),
    route("delegations/close", delegations.CloseDelegation, "Give back what it hasn't used.",
        ID, _PATH),
    route("delegations/get", listings.GetDelegation, "The latest delegation at a path.", _PATH),
    listing("delegations/list", listings.ListDelegations, "The open delegations.", PREFIX),

    route("requests/ask", requests.Ask, "Ask a person for more budget.",
        ENVELOPE, Field("amount", AMOUNT), Field("reason", NOTE)),
    route("requests/approve", requests.Approve, "Grant a request, as a top-up for this period.",
        ID, Field("amount", AMOUNT, None), Field("note", NOTE, None)),
    route("requests/deny", requests.Deny, "Turn a request down.", ID, Field("note", NOTE, None)),
    route("requests/get", planning.GetRequest, "A request as it stands.", ID),
    listing("requests/list", planning.ListRequests, "Budget requests, newest first.",
        PREFIX, Field("state", choice(RequestState), None)),
)
# fmt: on
