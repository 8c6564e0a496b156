"""`earmark freeze`, `thaw` and `freezes`"""

from earmark._cli.connecting import ask, now, open_ledger
from earmark._cli.failures import warn
from earmark._cli.options import DEFAULTS, Common, Name, Words
from earmark._cli.output import show
from earmark._client.clients import Client
from earmark._queries.listings import ListFreezes
from earmark._values.names import EVERYTHING
from earmark._words.wording import freeze_target, freeze_text
from earmark.errors import Invalid, NotFound, Unavailable


def freeze(
    path: str | None = None,
    /,
    *,
    agent: Name = None,
    reason: Words = None,
    common: Common = DEFAULTS,
) -> None:
    """Grant nothing new under a path, or to an actor.

    Settling goes on. Once this returns, no grant is still in flight.

    Args:
        path: It covers everything below it. `'*'` is everything.
        agent: Freeze only this actor. (--actor says who you are.)
        reason: Refused agents read it.
    """
    _need_target(path, agent)
    with open_ledger(common) as em:
        frozen = em.freeze(path, actor=agent, reason=reason)
        target = freeze_target(frozen.prefix, frozen.actor)
        show(common, frozen, f"Froze {target}. Nothing new is granted; settling goes on.")
        if frozen.prefix != EVERYTHING and _is_unknown(em, frozen.prefix):
            warn(
                f"There is no envelope {path} yet. Unless you mean claims, keys or other shared "
                "state, check the spelling with `earmark status`."
            )


def thaw(path: str | None = None, /, *, agent: Name = None, common: Common = DEFAULTS) -> None:
    """Lift the freeze that was set with the same path and agent.

    Args:
        path: As it was given to freeze.
        agent: As it was given to freeze.
    """
    _need_target(path, agent)
    with open_ledger(common) as em:
        thawed = em.thaw(path, actor=agent)
        left = ask(em, ListFreezes())
    target = freeze_target(path or EVERYTHING, agent)
    lines = [f"Thawed {target}." if thawed else f"There was no freeze on {target}."]
    lines += [f"Still in force: {freeze_text(each, now(em))}" for each in left]
    show(common, {"thawed": thawed, "freezes": left}, lines)


def freezes(*, common: Common = DEFAULTS) -> None:
    """List the freezes in force."""
    with open_ledger(common) as em:
        found = ask(em, ListFreezes())
    show(common, found, [freeze_text(each, now(em)) for each in found] or "Nothing is frozen.")


def _need_target(path: str | None, agent: str | None) -> None:
    if path is None and agent is None:
        raise Invalid(
            "Name a path, '*' for everything, or an actor with --agent. --actor says who you are.",
            field="name",
        )


def _is_unknown(em: Client, path: str) -> bool:
    try:
        em.status(path)
    except NotFound:
        return True
    except Unavailable:
        pass  # The freeze stands, and that is the news.
    return False
