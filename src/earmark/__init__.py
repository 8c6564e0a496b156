"""Budgets that agents can't double-spend: the intent is recorded in the same step as the check.

em = earmark.connect("ledger.db", actor="agent-a")
with em.reserve("proj-17", "1800", key="launch:batch-42") as hold:
    hold.commit(launch(client_token=hold.id).total)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from earmark.errors import (
    AlreadySettled,
    ClaimLost,
    Duplicate,
    EarmarkError,
    Forbidden,
    Frozen,
    InDoubt,
    InProgress,
    Invalid,
    KeyConflict,
    NoRoom,
    NotDone,
    NotFound,
    Outdated,
    RateLimited,
    Refused,
    Stale,
    Taken,
    Unavailable,
)

if TYPE_CHECKING:
    from earmark._client.acts import Act, AsyncAct, current
    from earmark._client.claims import AsyncClaim, Claim
    from earmark._client.clients import AsyncClient, Client, aconnect, connect
    from earmark._client.credentials.loans import AsyncCredential, Credential
    from earmark._client.handles import AsyncDelegation, AsyncHold, Delegation, Hold
    from earmark._client.metered.handles import AsyncMeteredHold, MeteredHold
    from earmark._client.once import once, use
    from earmark._results import Audit, Envelope, Event, Limit, Report, Status
    from earmark._results.shared import Done, Effect, Fact, Record
    from earmark.adapters.meter import meter, metering
else:
    _LOADED_ON_FIRST_USE = (
        "_results",
        "_results.shared",
        "_client.clients",
        "_client.acts",
        "_client.metered.handles",
        "_client.once",
        "adapters.meter",
    )

    def __getattr__(name):
        if name in __all__:
            for module in _LOADED_ON_FIRST_USE:
                if value := getattr(import_module(f"earmark.{module}"), name, None):
                    globals()[name] = value
                    return value
        raise AttributeError(f"module 'earmark' has no attribute {name!r}")

    def __dir__():
        return sorted(__all__)


__all__ = [
    "Act",
    "AlreadySettled",
    "AsyncAct",
    "AsyncClaim",
    "AsyncClient",
    "AsyncCredential",
    "AsyncDelegation",
    "AsyncHold",
    "AsyncMeteredHold",
    "Audit",
    "Claim",
    "ClaimLost",
    "Client",
    "Credential",
    "Delegation",
    "Done",
    "Duplicate",
    "EarmarkError",
    "Effect",
    "Envelope",
    "Event",
    "Fact",
    "Forbidden",
    "Frozen",
    "Hold",
    "InDoubt",
    "InProgress",
    "Invalid",
    "KeyConflict",
    "Limit",
    "MeteredHold",
    "NoRoom",
    "NotDone",
    "NotFound",
    "Outdated",
    "RateLimited",
    "Record",
    "Refused",
    "Report",
    "Stale",
    "Status",
    "Taken",
    "Unavailable",
    "aconnect",
    "connect",
    "current",
    "meter",
    "metering",
    "once",
    "use",
]
