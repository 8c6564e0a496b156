"""What a token needs for metered holds. An agent can ask for a stop, but never vouch for one."""

from typing import Any

from earmark._rules.base import Tx
from earmark._rules.budgets.places import Place, lock_tree
from earmark._rules.metered.granting import ReserveMetered, metered_under
from earmark._rules.metered.rows import MeteredRow, find_metered
from earmark._rules.tokens import TokenRow
from earmark._values.names import EVERYTHING
from earmark.errors import Forbidden


def _visible(operation: Any, tx: Tx, token: TokenRow) -> tuple[MeteredRow, Place]:
    row, place = find_metered(tx, operation.id)
    if not token.scope.sees("spend", row.envelope):
        raise token.scope.refusal(f"The metered hold {row.id} is in another envelope")
    return row, place


def own(operation: Any, tx: Tx, token: TokenRow) -> Place:
    row, place = _visible(operation, tx, token)
    token.scope.require("spend", row.envelope)
    _refuse_anothers(row, token)
    return place


def own_key(command: ReserveMetered, tx: Tx, token: TokenRow) -> None:
    """Knowing a key must not make an agent the owner of a resource."""
    lock_tree(tx, command.path)
    earlier = metered_under(tx, command)[1]
    if earlier and earlier.state != "released" and earlier.envelope == command.path:
        _refuse_anothers(earlier, token)


def sees(query: Any, tx: Tx, token: TokenRow) -> None:
    _visible(query, tx, token)


def stops(command: Any, tx: Tx, token: TokenRow) -> None:
    own(command, tx, token)


def vouches(operation: Any, tx: Tx, token: TokenRow) -> None:
    token.scope.require("manage", _visible(operation, tx, token)[0].envelope)


def reaps(operation: Any, tx: Tx, token: TokenRow) -> None:
    token.scope.require("manage", EVERYTHING)


def _refuse_anothers(row: MeteredRow, token: TokenRow) -> None:
    if row.actor != token.actor and not token.scope.allows("manage", row.envelope):
        raise Forbidden(
            f"The metered hold {row.id} is {row.actor}'s. Leave it to them, or ask an operator."
        )
