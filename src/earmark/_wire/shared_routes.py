"""The operations on effects, claims, records, rate limits and facts."""

from functools import partial
from typing import Any, Literal

from earmark._queries import shared
from earmark._results.shared import EffectState
from earmark._rules.shared import claims, effect_end, effect_start, facts, rates, records
from earmark._values.amounts import ONE
from earmark._values.names import parse_word
from earmark._values.payloads import MAX_FACT_BYTES
from earmark._values.rates import parse_rate
from earmark._values.times import MINUTE, SECOND
from earmark._wire.kinds import (
    AMOUNT,
    DURATION,
    DURATION_OR_0,
    FLAG,
    KEY,
    LEASE,
    NAME,
    TURNS,
    WORD,
    Field,
    Kind,
    choice,
    count,
    json_value,
    many,
    shape,
)
from earmark._wire.routes import MAX_PAGE_OF_VALUES, ONLY_OWN, PREFIX, listing, route
from earmark.errors import Invalid

_SHORTEST_SECRET = 16


def _claim_secret(value: Any, field: str) -> str:
    if not isinstance(value, str) or len(value) < _SHORTEST_SECRET or value != value.strip():
        raise Invalid(
            f"The {field} proves who holds a claim. Make it {_SHORTEST_SECRET} or more random "
            "characters.",
            field=field,
        )
    return parse_word(value, field)


_NAME = Field("name", NAME)
_KEY = Field("key", KEY)
_RUN_LEASE = Field("lease", LEASE, 30 * SECOND)
_MAX_AGE = Field("max_age", DURATION_OR_0, None)
_SECRET = Field("secret", Kind(WORD.schema | {"minLength": _SHORTEST_SECRET}, _claim_secret))
_TERMS = Field(
    "terms",
    shape(
        claims.Terms,
        _SECRET,
        Field("lease", LEASE, MINUTE),
        Field("slots", count(1, claims.MAX_SLOTS), 1),
        Field("max_runtime", DURATION, None),
    ),
)
_TAKE = shape(claims.Take, _NAME, _TERMS)
_PROOF = shape(claims.Proof, _NAME, Field("fence", count(1)), _SECRET)
_ON_CLAIM = Field("claim", _PROOF, attribute="proof")
_TAKEN_OR_HELD = Kind(
    {"anyOf": [_TAKE.schema, _PROOF.schema]},
    lambda given, field: (_TAKE if isinstance(given, dict) and "terms" in given else _PROOF).read(
        given, field
    ),
    lambda claim: (_TAKE if isinstance(claim, claims.Take) else _PROOF).write(claim),
)
_READ = shape(tuple, Field("name", NAME, attribute=0), Field("version", count(0), attribute=1))
_BASIS = shape(tuple, Field("name", NAME, attribute=0), Field("version", count(0), None, 1))
_SPEND = shape(tuple, Field("envelope", NAME, attribute=0), Field("amount", AMOUNT, attribute=1))
_COST = Field("cost", TURNS, ONE)
_RUN = Field(
    "run",
    shape(
        effect_end.Run,
        _KEY,
        Field("request", WORD),
        Field("attempt", count(0), 0),
        Field("hold", WORD, None),
        Field("envelope", NAME, None),
        Field("claim", NAME, None),
        Field("fence", count(1), None),
    ),
)
_WRITING = _NAME, Field("expect", count(0)), Field("claim", _PROOF, None)
_RATE = Kind({"type": "string", "examples": ["100/min"]}, lambda value, _: parse_rate(value)[0])

# fmt: off
ROUTES = (
    route("effects/start", effect_start.StartEffect,
        "Check key, claim, versions, money and rate in one step. Act only if `outcome` is `run`.",
        _KEY, _RUN_LEASE, Field("claim", _TAKEN_OR_HELD, None),
        Field("records", many(_READ, effect_start.MAX_UNCHANGED), ()),
        Field("facts", many(_READ, effect_start.MAX_UNCHANGED), ()),
        Field("spend", _SPEND, None),
        Field("rate", shape(partial(rates.Throttle, wait=0), _NAME, _COST), None),
        Field("idempotent", DURATION, None), Field("can_verify", FLAG, False),
        Field("runner", WORD, None)),
    route("effects/renew", effect_end.RenewRun, "Renew a run's lease. False if it has run out.",
        _RUN, _RUN_LEASE),
    route("effects/end", effect_end.EndRun, "Report how a run ended.",
        _RUN, Field("outcome", choice(Literal["done", "not_done", "unknown"])),
        Field("verifying", FLAG, False), Field("result", json_value(), None),
        Field("cause", WORD, None), ONLY_OWN),
    route("effects/resolve", effect_end.Resolve, "Settle a doubt, after asking the provider.",
        _KEY, Field("done", FLAG), Field("result", json_value(), "null")),
    route("effects/erase", effect_end.EraseResult, "Remove the result. The key stays used.", _KEY),
    route("effects/get", shared.GetEffect, "An effect as it stands.", _KEY),
    listing("effects/list", shared.ListEffects, "Effects, newest first.",
        Field("prefix", KEY, None), Field("state", choice(EffectState), None),
        Field("actor", WORD, None), most=MAX_PAGE_OF_VALUES),

    route("claims/take", claims.Take, "Take a name, under a secret that you make up.",
        _NAME, _TERMS),
    route("claims/take-any", claims.TakeAny, "Take the first free name. Null if there is none.",
        Field("names", many(NAME, claims.MAX_NAMES_AT_ONCE)), _TERMS),
    route("claims/renew", claims.RenewClaim, "Start a claim's lease again.", _ON_CLAIM),
    route("claims/resume", claims.ResumeClaim, "Go on with a claim in another process.", _ON_CLAIM),
    route("claims/end", claims.EndClaim, "Release a claim, or mark its work done.",
        _ON_CLAIM, Field("done", FLAG, False)),
    route("claims/reopen", claims.Reopen, "Let a name that is done be claimed again.", _NAME),
    route("claims/get", shared.GetClaim, "Who holds a name.", _NAME),
    listing("claims/list", shared.ListClaims, "The names that are held, or done.",
        PREFIX, Field("done", FLAG, False)),

    route("records/put", records.WriteRecord, "Write from the version that you read; 0 creates.",
        *_WRITING, Field("value", json_value())),
    route("records/delete", records.DeleteRecord, "Delete from the version that you read.",
        *_WRITING, make=partial(records.DeleteRecord, value=None)),
    route("records/erase", records.EraseRecord, "Remove old values. Repeat while it says true.",
        _NAME),
    route("records/get", shared.GetRecord, "A record's latest version.", _NAME),
    listing("records/list", shared.ListRecords, "Records, by name.",
        PREFIX, most=MAX_PAGE_OF_VALUES),
    listing("records/history", shared.GetHistory, "A record's versions, newest first.",
        _NAME, most=MAX_PAGE_OF_VALUES),

    route("throttle", rates.Throttle, "Take a turn, or book one. Sleep for the delay it gives.",
        _NAME, _COST, Field("wait", DURATION_OR_0, 0)),
    route("rates/confirm", shared.ConfirmTurn, "After that sleep: has a pause moved the turn?",
        _NAME, Field("paused_in_all", count(0, 2**62)), Field("wait", DURATION_OR_0, 0)),
    route("rates/set", rates.SetRate, "Create or change a rate limit.",
        _NAME, Field("rate", _RATE), Field("burst", TURNS, None)),
    route("rates/back-off", rates.BackOff, "Pause a rate limit for all agents.",
        _NAME, Field("duration", DURATION_OR_0, attribute="length")),
    route("rates/get", shared.GetRate, "A rate limit as it stands.", _NAME),
    listing("rates/list", shared.ListRates, "Rate limits, by name.", PREFIX),

    route("facts/observe", facts.Observe, "Record what you saw, and how.",
        _NAME, Field("value", json_value(MAX_FACT_BYTES)), Field("source", WORD, "not stated"),
        Field("ttl", DURATION, 5 * MINUTE), Field("based_on", many(_BASIS, facts.MAX_BASES), ()),
        Field("prober", WORD, None)),
    route("facts/start-probe", facts.AskToProbe, "Become the one who probes a fact, or wait.",
        _NAME, _MAX_AGE, Field("prober", WORD), _RUN_LEASE, Field("waiting_since", count(0), None)),
    route("facts/tend-probe", facts.TendProbe, "Renew a probe's lease, or without one end it.",
        _NAME, Field("prober", WORD), Field("lease", LEASE, None), Field("failure", WORD, None)),
    route("facts/get", shared.GetFact, "A fact, if it is live.", _NAME, _MAX_AGE),
    listing("facts/list", shared.ListFacts, "Facts, by name.", PREFIX, most=MAX_PAGE_OF_VALUES),
)
# fmt: on
