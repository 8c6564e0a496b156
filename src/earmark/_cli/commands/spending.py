"""`earmark reserve`, `commit`, `release`, `extend`, `book` and `adjust`"""

from datetime import datetime
from typing import Annotated, Literal

from cyclopts import Parameter

from earmark._cli.commands.delegations import terms
from earmark._cli.connecting import now, open_ledger
from earmark._cli.options import (
    DEFAULTS,
    Amount,
    Common,
    Duration,
    Labels,
    Moment,
    Name,
    Quiet,
    Words,
    labels_in,
)
from earmark._cli.output import show
from earmark._client.clients import Client
from earmark._client.handles import Hold
from earmark._values.names import quoted
from earmark._words.wording import moment, money
from earmark.errors import AlreadySettled


def reserve(
    path: str,
    amount: str,
    /,
    *,
    key: Words = None,
    ttl: Annotated[str, Parameter(metavar="DURATION")] = "30m",
    wait: Duration = None,
    at_least: Amount = None,
    on_expire: Annotated[Literal["release", "doubt"], Parameter(metavar="WHAT")] = "release",
    kind: Name = None,
    note: Words = None,
    label: Labels = None,
    quiet: Quiet = False,
    common: Common = DEFAULTS,
) -> None:
    """Check that an amount fits and hold it, in one step.

    The exit status is 3 if it is refused, and 5 if this key's hold is committed already.

    Args:
        path: The envelope or delegation.
        amount: The most that you expect to spend.
        key: Names the job, so that a retry gets the same hold.
        ttl: When the hold expires if nobody settles it. Defaults to 30m.
        wait: Keep asking for room this long.
        at_least: Accept a smaller grant, down to this.
        on_expire: With doubt, it keeps its room until somebody settles it.
        kind: What it is for, to group reports by.
        note: Refused agents read it.
        label: To group reports by. Repeat it for several.
        quiet: Print only the hold's id.
    """
    with open_ledger(common) as em:
        hold = em.reserve(
            path,
            amount,
            key=key,
            ttl=ttl,
            wait=0 if wait is None else wait,
            at_least=at_least,
            on_expire=on_expire,
            kind=kind,
            note=note,
            labels=labels_in(label),
        )
    if hold.state == "committed":  # So that `earmark reserve … && buy` never buys again.
        raise AlreadySettled(
            f"The key {quoted(key)} is already committed at {_spent(hold)} ({hold.id}). "
            "Don't do it again.",
            hold=hold._info,
        )
    news = f"{'Already holding' if hold.replayed else 'Reserved'} {_held(hold, now(em))}."
    if hold.amount - hold.padding != hold.requested:
        news += f" You asked for {money(hold.requested, hold.unit)}."
    if hold.notice:
        news += f" {hold.notice}"
    if hold.replayed:
        news += f" This is attempt {hold.attempt}; an earlier one may have spent."
    show(common, hold, [hold.id] if quiet else [news, hold.id])


def commit(id: str, amount: str | None = None, /, *, common: Common = DEFAULTS) -> None:
    """Record what a hold spent.

    If the store is down, the commit is kept on local disk and delivered later.

    Args:
        id: The hold.
        amount: What was really spent. Without it, the amount held is booked as an estimate.
    """
    with open_ledger(common, even_if_down=True) as em:
        hold = em.commit(id, amount)
    if hold is None:
        return _show_kept(common, em)
    if hold.card:
        return show(common, hold, f"Left to card {hold.card}, whose transactions settle it.")
    news = f"Committed {_spent(hold)}{' as an estimate' if hold.estimated else ''}."
    if hold.overage:
        news += f" {money(hold.overage, hold.unit)} of it is overage, which no hold covered."
    return show(common, hold, news)


def release(
    id: str,
    /,
    *,
    attempt: Annotated[int | None, Parameter(metavar="N")] = None,
    common: Common = DEFAULTS,
) -> None:
    """Give a hold's room back, as nothing was spent.

    Args:
        id: The hold.
        attempt: Release it only if no later attempt has taken it over.
    """
    with open_ledger(common) as em:
        hold = em.release(id, attempt)
    what = f"{money(hold.amount, hold.unit)} in {hold.envelope}"
    news = {
        "released": f"Released {what}.",
        "expired": f"The hold of {what} had expired, so its room is back already.",
        "committed": f"Not released: a bill shows spend, so {_spent(hold)} is committed.",
    }
    holder = f"a purchase with card {hold.card}" if hold.card else "another attempt"
    show(common, hold, news.get(hold.state, f"Not released: {holder} holds {what}."))


def extend(
    id: str, /, *, ttl: Duration = None, amount: Amount = None, common: Common = DEFAULTS
) -> None:
    """Prolong or grow a hold or a delegation.

    With no option, a hold gets 30 minutes from now, and a delegation an hour.

    Args:
        id: A hold's id, or a delegation's path.
        ttl: Keep it for at least this long from now.
        amount: The new total. The growth needs room.
    """
    with open_ledger(common) as em:
        if "/" in id:
            sub = em.delegations.get(id)
            sub.extend(ttl, amount)
            show(common, sub, f"Now delegating {terms(sub, now(em))}.")
        else:
            hold = em.holds.get(id)
            hold.extend(ttl, amount)
            show(common, hold, f"Now holding {_held(hold, now(em))}.")


def book(
    path: str,
    amount: str,
    /,
    *,
    key: Words = None,
    at: Moment = None,
    kind: Name = None,
    note: Words = None,
    label: Labels = None,
    common: Common = DEFAULTS,
) -> None:
    """Record spend that has happened, or a refund.

    No limit refuses it. If the store is down, it is kept on local disk and delivered later.

    Args:
        path: The envelope or delegation.
        amount: Negative for a refund.
        key: Names the spend, so that a repeat books nothing more.
        at: When it happened, such as 2026-10-05T14:30Z.
        kind: What it was for, to group reports by.
        note: For the journal.
        label: To group reports by. Repeat it for several.
    """
    with open_ledger(common, even_if_down=True) as em:
        hold = em.book(path, amount, key=key, at=at, kind=kind, note=note, labels=labels_in(label))
    if hold is None:
        return _show_kept(common, em)
    verb = "Already booked" if hold.replayed else "Booked"
    return show(common, hold, [f"{verb} {_spent(hold)}.", hold.id])


def adjust(id: str, amount: str, /, *, reason: Words = None, common: Common = DEFAULTS) -> None:
    """Correct the amount booked for a hold or a booking.

    Args:
        id: The hold or booking.
        amount: What it really cost, in all.
        reason: For the journal.
    """
    with open_ledger(common) as em:
        hold = em.holds.adjust(id, amount, reason=reason)
    show(common, hold, f"Adjusted to {_spent(hold)}.")


def _held(hold: Hold, now: datetime) -> str:
    expires_at = hold.expires_at if hold.state == "held" else None
    until = moment(expires_at, now) if expires_at else "it is settled"
    return f"{money(hold.amount, hold.unit)} in {hold.envelope} until {until}"


def _spent(hold: Hold) -> str:
    return f"{money(hold.actual or '0', hold.unit)} in {hold.envelope}"


def _show_kept(common: Common, em: Client) -> None:
    show(
        common,
        {"kept": True, "spool": str(em._link.spool.folder)},
        "Kept on local disk, since the store is down. Don't send it again: your next earmark "
        "command that reaches the store, such as `earmark sweep`, delivers it.",
    )
