"""Every operation that can be asked for over HTTP, with those on the ledger as a whole."""

from earmark._queries import actors, audit, contention, journal, listings, shared
from earmark._queries.durability import GetDurability
from earmark._results.insight import Cause
from earmark._rules import activity, freezes, scratch
from earmark._rules.budgets.expiry import Sweep
from earmark._rules.shared.effect_end import NoteLapse
from earmark._values.names import EVERYTHING
from earmark._values.times import HOUR
from earmark._wire import (
    access_routes,
    bill_routes,
    budget_routes,
    card_routes,
    metered_routes,
    shared_routes,
    source_routes,
)
from earmark._wire.kinds import (
    ACTOR,
    ACTOR_OR_ALL,
    DURATION,
    DURATION_OR_0,
    FLAG,
    KEY,
    MOMENT,
    NAME,
    NAME_OR_ALL,
    NOTE,
    WORD,
    Field,
    choice,
    count,
    many,
    shape,
)
from earmark._wire.routes import MAX_PAGE, route

_TARGET = Field("prefix", NAME_OR_ALL), Field("actor", ACTOR_OR_ALL, EVERYTHING)
_WITHIN = Field("within", DURATION, HOUR)
_TALLY = shape(
    activity.Tally,
    Field("subject", NOTE),
    Field("cause", choice(Cause)),
    Field("actor", ACTOR),
    Field("blocked_by", WORD, None),
    Field("waits", count(0, 2**30), 0),
    Field("waited", DURATION_OR_0, 0),
    Field("refusals", count(0, 2**30), 0),
)

# fmt: off
_LEDGER_ROUTES = (
    route("freeze", freezes.SetFreeze, "Grant nothing new under a prefix; `*` is everything.",
        *_TARGET, Field("reason", NOTE, None)),
    route("thaw", freezes.Thaw, "Lift a freeze. False if there was none.", *_TARGET),
    route("freezes", listings.ListFreezes, "The freezes in force."),
    route("journal", journal.ReadJournal, "Events, oldest first. Reading on skips none.",
        Field("subject", KEY, None), Field("actor", WORD, None), Field("kind", WORD, None),
        Field("since", MOMENT, None), Field("within", DURATION_OR_0, None),
        Field("after", count(0, 2**63), 0), Field("until", count(0, 2**63), None),
        Field("limit", count(1, MAX_PAGE), 100), Field("newest", FLAG, False)),
    route("audit", audit.RunAudit, "Recompute the ledger from its journal."),
    route("contention", contention.GetContention, "Who waited for what, and for whom.", _WITHIN),
    route("actors", actors.ListActors, "The agents that are alive or acted lately.", _WITHIN),
    route("activity", activity.NoteActivity, "Say that you are alive, and what you waited for.",
        Field("client", WORD), Field("actors", many(ACTOR, activity.MAX_ACTORS)),
        Field("tallies", many(_TALLY, activity.MAX_TALLIES), ()), Field("leaving", FLAG, False)),
    route("drill/durability", GetDurability, "Whether the store would survive a crash."),
    route("drill/note", scratch.NoteDrill, "Journal how a drill went.",
        Field("proved", count(0, 1000)), Field("failed", count(0, 1000))),
    route("drill/drop", scratch.DropScratch, "Remove a drill's scratch namespace.",
        Field("name", NAME)),
    route("sweep/budgets", listings.ListOverdueRoots, "The trees that have something overdue."),
    route("sweep/budget", Sweep, "End what is overdue in a tree.", Field("root", NAME)),
    route("sweep/effects", shared.ListLapsedEffects, "The effects whose runner went silent."),
    route("sweep/effect", NoteLapse, "Raise the alert for one of them.", Field("key", KEY)),
)
# fmt: on

ROUTES = {
    each.name: each
    for each in (
        *budget_routes.ROUTES,
        *bill_routes.ROUTES,
        *metered_routes.ROUTES,
        *card_routes.ROUTES,
        *shared_routes.ROUTES,
        *source_routes.ROUTES,
        *access_routes.ROUTES,
        *_LEDGER_ROUTES,
    )
}
ROUTE_OF = {each.kind: each for each in ROUTES.values()}
