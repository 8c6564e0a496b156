"""The operations on metered holds, and those of their reapers."""

from earmark._queries import metered
from earmark._rules.metered import granting, stopping
from earmark._values.times import SECOND
from earmark._wire.kinds import AMOUNT, DURATION, FLAG, LEASE, WORD, Field, count, many
from earmark._wire.routes import DESCRIPTION, ENVELOPE, ID, ON_HOLD, PREFIX, listing, route

_RUNTIME = Field("max_runtime", DURATION)
_ATTEMPT = Field("attempt", count(1), None)
_REAPERS = Field("reapers", many(WORD, stopping.MAX_REAPERS))
_TURN = Field("turn", WORD)
_LEASE = Field("lease", LEASE, 30 * SECOND)

# fmt: off
ROUTES = (
    route("metered/reserve", granting.ReserveMetered, "Set aside a rate times a longest runtime.",
        ENVELOPE, Field("per_hour", AMOUNT), _RUNTIME, Field("reaper", WORD), *DESCRIPTION),
    route("metered/extend", granting.ExtendMetered, "Get room for a longer total runtime.",
        *ON_HOLD, _RUNTIME),
    route("metered/stop", stopping.AskToStop, "Ask the reaper to stop the resource now.",
        *ON_HOLD, _ATTEMPT),
    route("metered/confirm", stopping.ConfirmStop, "It is gone: book what ran, free the rest.",
        *ON_HOLD, _ATTEMPT, Field("never_ran", FLAG, False)),
    route("metered/get", metered.GetMetered, "A metered hold as it stands.", ID),
    listing("metered/list", metered.ListMetered, "The open metered holds, newest first.",
        PREFIX, Field("all", FLAG, False)),

    route("reapers/list", metered.ListReapers, "When each kind of reaper was last alive."),
    route("reapers/alive", stopping.NoteReapers, "Say that these reapers run, and how often.",
        _REAPERS, Field("every", DURATION, 5 * SECOND)),
    route("reapers/due", metered.ListDue, "The holds that these reapers should visit.", _REAPERS),
    route("reapers/take", stopping.TakeStop, "Book what is due; get the turn to stop it, or null.",
        *ON_HOLD, _REAPERS, _LEASE),
    route("reapers/renew", stopping.RenewStop, "Keep a turn. False if it is lost.",
        *ON_HOLD, _TURN, _LEASE),
    route("reapers/put-off", stopping.PutOffStop, "End a turn that did not confirm the stop.",
        *ON_HOLD, _TURN, Field("failure", WORD)),
)
# fmt: on
