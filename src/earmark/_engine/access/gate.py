"""Stands between a token and the rules."""

from typing import Any

from msgspec.structs import replace

from earmark._engine.access.guards import GUARDS
from earmark._engine.access.screens import screen_answer, screen_refusal
from earmark._engine.access.sight import LISTED, visible_events, visible_items
from earmark._engine.operations import RULES
from earmark._queries.journal import ReadJournal
from earmark._rules.base import Caller, Query, Tx
from earmark._rules.budgets.requests import Approve
from earmark._rules.budgets.rows import DelegatedPathRow, DelegationRow
from earmark._rules.tokens import TokenRow, live_token
from earmark.errors import EarmarkError, Forbidden


def admit(operation: Any, tx: Tx) -> TokenRow | None:
    """Raises `Forbidden`, or returns the token that narrows the caller, if one does."""
    caller = tx.caller
    if caller.token is None:
        return None
    token = live_token(tx, caller.token)
    tx.token_id, tx.caller = token.id, Caller(caller.actor or token.actor, caller.host, caller.pid)
    if token.scope.is_admin:
        return None
    if tx.caller.actor != token.actor:
        raise acting_as_another(token.actor)
    if token.delegations and isinstance(operation, Query):
        token = _without_lost_paths(token, tx)
    if guard := GUARDS.get(type(operation)):
        guard(operation, tx, token)
    elif type(operation) not in LISTED:
        # So a new operation is closed until somebody decides who may use it.
        raise token.scope.refusal("This needs an admin's token")
    return token


def _without_lost_paths(token: TokenRow, tx: Tx) -> TokenRow:
    """A later delegation of the same name is none of a worker's business."""
    own = (tx.need(DelegationRow, id) for id in token.delegations)
    lost = {row.path for row in own if tx.need(DelegatedPathRow, row.path).delegation != row.id}
    gone = {f"{action}:{path}" for action in ("spend", "call") for path in lost}
    return replace(token, allow=tuple(each for each in token.allow if each not in gone))


def run_rule(operation: Any, tx: Tx, token: TokenRow | None) -> Any:
    rule = RULES[type(operation)]
    answer: Any
    if token is None:
        return rule(operation, tx)
    try:
        if isinstance(operation, ReadJournal):
            return visible_events(operation, tx, token.scope)
        if type(operation) in LISTED:
            answer = visible_items(operation, tx, token.scope)
        else:
            answer = rule(operation, tx)
    except EarmarkError as refusal:
        raise screen_refusal(refusal, token.scope) from None
    raised = answer.raised if isinstance(operation, Approve) else ()
    if not all(token.scope.allows("manage", path) for path in raised):
        raise token.scope.refusal("Granting this would raise a cap further up")
    return screen_answer(answer, token)


def acting_as_another(own_name: str) -> Forbidden:
    return Forbidden(
        f"Your token acts as {own_name}, and only an admin's token may act as another. "
        "Leave the actor out."
    )
