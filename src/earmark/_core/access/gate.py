"""Stands between a token and the rules, and takes what lies outside its scope out of answers."""

from contextlib import suppress
from typing import Any, TypeVar

from msgspec.structs import replace

from earmark._core.access.tokens import DelegatedPathRow, live_token
from earmark._core.operations import FOLLOW_UPS, WRITE_CHECKS, Query
from earmark._core.rows import Caller, TokenRow, Tx
from earmark._core.values.amounts import show_amount
from earmark._core.values.names import EVERYTHING, is_under, root_of
from earmark._core.values.scopes import Action, Scope
from earmark.errors import (
    Duplicate,
    EarmarkError,
    Forbidden,
    KeyConflict,
    NoRoom,
    NotFound,
    Outdated,
)

T = TypeVar("T")


def admit(asked: Any, tx: Tx) -> None:
    """Raises `Forbidden`, or sets `tx.token` if a token narrows the caller's rights."""
    caller, operation = tx.caller, asked.operation
    if caller.token is None:
        return
    token = live_token(tx, caller.token)
    actor, is_admin = caller.actor or token.actor, token.scope.is_admin
    if actor != token.actor and not (is_admin or token.scope.allows("as", actor)):
        raise acting_as_another(token.actor, actor)
    tx.token_id, tx.caller = token.id, Caller(actor, caller.host, caller.pid)
    if is_admin:
        return
    if actor != token.actor:
        token = replace(token, actor=actor)
    if token.delegations and isinstance(asked, Query):
        token = _without_lost_paths(token, tx)
    tx.token = token
    if operation.guard:
        operation.guard(asked, tx, token)
    elif not operation.lists:
        # So a new operation is closed until somebody decides who may use it.
        raise token.scope.refusal("This needs an admin's token")


def _without_lost_paths(token: TokenRow, tx: Tx) -> TokenRow:
    """A later delegation of the same name is none of a worker's business."""
    gone = {
        str(permission)
        for permission in token.scope.permissions
        if permission.action in ("spend", "call")
        and not (
            (latest := tx.get(DelegatedPathRow, permission.prefix))
            and latest.delegation in token.delegations
        )
    }
    return replace(token, allow=tuple(each for each in token.allow if each not in gone))


def run_rule(asked: Any, tx: Tx) -> Any:
    operation, token = asked.operation, tx.token
    is_change = not tx.is_snapshot or asked.is_dry_run
    if token is None:
        answer = operation.rule(asked, tx)
        if is_change:
            follow_up(tx)
        return answer
    try:
        if operation.lists:
            answer = _visible_items(asked, tx, operation.lists, token.scope)
        else:
            answer = operation.rule(asked, tx)
        if is_change:
            follow_up(tx)
    except EarmarkError as refusal:
        raise redact_refusal(refusal, token.scope) from None
    for check in WRITE_CHECKS if is_change else ():
        check(tx, token)
    return redact(answer, token.scope)


def follow_up(tx: Tx) -> None:
    for step in FOLLOW_UPS:
        step(tx)


def _visible_items(query: Any, tx: Tx, action: Action, scope: Scope) -> list[Any]:
    rule = query.operation.rule
    if scope.sees(action, query.prefix or EVERYTHING):
        return list(rule(query, tx))
    found = []
    for prefix in scope.own_part(query.prefix, scope.seen_prefixes(action), action):
        with suppress(NotFound):  # A token may name an envelope that isn't there yet.
            found += rule(replace(query, prefix=prefix), tx)
    # A hold is in the list of each tree that counts it.
    copies_first = sorted(found, key=lambda item: not getattr(item, "is_copy", False))
    once = {query.position(item): item for item in copies_first}
    return [once[position] for position in sorted(once, reverse=query.descends)[: query.limit]]


def acting_as_another(own_name: str, named: str) -> Forbidden:
    return Forbidden(
        f"Your token acts as {own_name}. To act as {named}, it needs a permission that covers "
        f"that name, such as as:{root_of(named)}. Otherwise leave the actor out."
    )


def redact(answer: T, scope: Scope) -> T:
    """A result that names things outside its subject says how, with a method `_redacted`.

    A refusal from there undoes the rule, like one of its own.
    """
    shown: Any = answer
    if isinstance(answer, list):
        shown = [redact(each, scope) for each in answer]
    elif hasattr(answer, "_redacted"):
        shown = answer._redacted(scope)
    result: T = shown
    return result


def redact_refusal(error: EarmarkError, scope: Scope) -> EarmarkError:
    if isinstance(error, NoRoom) and not scope.sees("spend", error.envelope):
        return _no_room_above(error, scope)
    if isinstance(error, Duplicate) and error.hold and not scope.sees("spend", error.hold.envelope):
        return KeyConflict(
            "That key already stands for a hold in another envelope of this tree. Use another "
            "key only if this is another job."
        )
    if isinstance(error, Outdated) and error.rests_on and not scope.sees("observe", error.rests_on):
        message = f"{error.name} is not known now: a fact that it rests on has lapsed."
        return Outdated(message, **vars(error) | {"rests_on": None})
    if isinstance(error, Duplicate) and error.effect:
        error.effect = redact(error.effect, scope)
    return error


def _no_room_above(error: NoRoom, scope: Scope) -> NoRoom:
    asked, available = (show_amount(n, error.unit) for n in (error.requested, error.available))
    holders = tuple(each for each in error.holders if scope.sees("spend", each.envelope))
    advice = "Ask for less" + (
        "" if "(max_hold)" in str(error) else ", wait, or request more budget"
    )
    padded = f", plus {show_amount(error.padding, error.unit)} of padding," if error.padding else ""
    where = "above it" if is_under(error.asked_in, error.envelope) else f"of {error.envelope}"
    return NoRoom(
        f"No room in {error.asked_in}: you asked for {asked} {error.unit}{padded} and a limit "
        f"{where} leaves {available}. {advice}.",
        **vars(error) | {"cap": None, "spent": None, "reserved": None, "holders": holders},
    )
