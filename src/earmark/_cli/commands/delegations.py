"""`earmark delegate` and `earmark close`"""

from datetime import datetime
from typing import Annotated

from cyclopts import Parameter

from earmark._cli.connecting import now, open_ledger
from earmark._cli.options import DEFAULTS, Common, Words
from earmark._cli.output import show
from earmark._client.handles import Delegation
from earmark._words.wording import moment, money


def delegate(
    path: str,
    name: str,
    amount: str,
    /,
    *,
    key: Words = None,
    ttl: Annotated[str, Parameter(metavar="DURATION")] = "1h",
    common: Common = DEFAULTS,
) -> None:
    """Set an amount aside for a worker to spend from.

    The worker reserves in PATH/NAME. What is unused comes back when that is closed or expires.

    Args:
        path: The envelope or delegation to take it from.
        name: The sub-envelope's name, such as worker-1.
        amount: How much to set aside.
        key: Names the job, so that a retry gets the same delegation.
        ttl: When it expires. Defaults to 1h.
    """
    with open_ledger(common) as em:
        sub = em.delegate(path, name, amount, key=key, ttl=ttl)
    verb = "Already delegated" if sub.replayed else "Delegated"
    show(common, sub, f"{verb} {terms(sub, now(em))}.")


def close(path: str, /, *, common: Common = DEFAULTS) -> None:
    """End a delegation, and give back what is unused.

    Delegations inside it end too. Open holds inside can still be settled.

    Args:
        path: The delegation, such as proj-17/worker-1.
    """
    with open_ledger(common) as em:
        sub = em.delegations.get(path)
        sub.close()
    show(common, sub, f"{sub.path} is {sub.state}. What was neither spent nor held has gone back.")


def terms(sub: Delegation, now: datetime) -> str:
    return f"{money(sub.amount, sub.unit)} to {sub.path} until {moment(sub.expires_at, now)}"
