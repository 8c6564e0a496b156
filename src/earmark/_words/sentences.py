"""A sentence for each kind of event in the journal. It follows the actor's name."""

import json
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any

import msgspec

from earmark._results import Envelope, Event
from earmark._rules.budgets.rows import ALL_ACTORS, FOR_GOOD
from earmark._words.wording import counted, freeze_target, lasting, moment, money, percent, summary


class _Facts:
    """An event's data, as the words for a sentence."""

    def __init__(self, event: Event, unit: str) -> None:
        self.data, self.subject, self._at, self._unit = event.data, event.subject, event.at, unit

    def __getitem__(self, name: str) -> Any:
        return self.data[name]

    def money(self, name: str = "amount") -> str:
        return money(self[name], self._unit)

    def time_to(self, name: str) -> str:
        return lasting((datetime.fromisoformat(self[name]) - self._at).total_seconds())

    @property
    def until(self) -> str:
        at = self["expires_at"]
        return f" until {moment(datetime.fromisoformat(at), self._at)}" if at else ""

    @property
    def claim(self) -> str:
        return f"{self.subject} (fence {self['fence']})"

    @property
    def key(self) -> str:
        return f"version {self['version']} of {self.subject}"

    @property
    def under_claim(self) -> str:
        name = self.data.get("claim")
        if name is None:
            return ""
        return " under its claim" if name == self.subject else f" under the claim on {name}"

    @property
    def why(self) -> str:
        words = self.data.get("reason") or self.data.get("note")
        return f": {words}" if words else ""

    @property
    def hold(self) -> str:
        key = self.data.get("key")
        return f"({self['id']}, key {key})" if key else f"({self['id']})"

    @property
    def counter(self) -> str:
        period = "" if self.data.get("period") in (None, FOR_GOOD) else f" for the {self['period']}"
        actor = "" if self.data.get("actor") in (None, ALL_ACTORS) else f" ({self['actor']})"
        return f"{period}{actor}"


def _expired(e: _Facts) -> str:
    outcome = "is in doubt and keeps its room" if e["state"] == "in_doubt" else "gave its room back"
    return f"let a hold of {e.money()} in {e.subject} expire; it {outcome} {e.hold}"


def _committed(e: _Facts) -> str:
    estimate = " as an estimate" if e["estimated"] else ""
    return f"committed {e.money('actual')} in {e.subject}{estimate} {e.hold}"


def _dropped(e: _Facts) -> str:
    period = "for good" if e["period"] == FOR_GOOD else f"per {e['period']}"
    return f"dropped the limit {period}{' and actor' if e['per_actor'] else ''} of {e.subject}"


def _started(e: _Facts) -> str:
    attempt = f"attempt {e['attempt']} of " if e["attempt"] > 1 else ""
    return f"started {attempt}{e.subject}{e.under_claim}"


def _done(e: _Facts) -> str:
    verb = {"its runner": "finished {}", "verify": "verified that {} is done"}
    lost = "; its result could not be stored" if e["result"] == "unstorable" else ""
    return verb.get(e["by"], "resolved {} as done").format(e.subject) + lost


def _not_done(e: _Facts) -> str:
    verb = {"its runner": "ended {} as not done", "verify": "verified that {} is not done"}
    return verb.get(e["by"], "resolved {} as not done").format(e.subject) + "; it may run again"


def _turn(e: _Facts) -> str:
    turns = "a turn" if Decimal(e["cost"]) == 1 else f"{e['cost']} turns"
    if e["delay"]:
        return f"booked {turns} of {e.subject}, {lasting(e['delay'])} ahead"
    return f"took {turns} of {e.subject}"


def _observed(e: _Facts) -> str:
    what = f"a change in {e.subject}" if e["changed"] else e.subject
    dispute = "; another observer disagrees" if e["disputed"] else ""
    return f"observed {what} (source: {e['source']}), good for {e.time_to('expires_at')}{dispute}"


SHARED_STATE: dict[str, Callable[[_Facts], str]] = {
    "effect.started": _started,
    "effect.done": _done,
    "effect.not_done": _not_done,
    "effect.verifying": lambda e: f"began to verify whether {e.subject} happened",
    "effect.unverified": lambda e: f"could not verify {e.subject} ({e['cause']}); the doubt stays",
    "effect.erased": lambda e: f"erased the result of {e.subject}",
    "alert.in_doubt": lambda e: f"left {e.subject} in doubt ({e['cause']})",
    "alert.late_effect": lambda e: (
        f"finished attempt {e['attempt']} of {e.subject} after it was declared not done"
        + ("; it may have happened twice" if e["attempts"] > e["attempt"] else "")
    ),
    "claim.taken": lambda e: (
        f"claimed {f'one of {n} slots of ' if (n := e['slots']) > 1 else ''}{e.claim}"
    ),
    "claim.resumed": lambda e: f"went on with the claim on {e.claim}",
    "claim.released": lambda e: f"released the claim on {e.claim}",
    "claim.done": lambda e: f"marked {e.subject} done (fence {e['fence']})",
    "claim.lapsed": lambda e: f"had let the claim on {e.claim} run out",
    "claim.reopened": lambda e: f"reopened {e.subject}",
    "record.written": lambda e: f"wrote version {e['version']} of {e.subject}{e.under_claim}",
    "record.deleted": lambda e: f"deleted {e.subject} as version {e['version']}{e.under_claim}",
    "record.erased": lambda e: f"erased {counted(e['count'], 'version')} of {e.subject}",
    "rate.set": lambda e: f"limited {e.subject} to {e['rate']}, with bursts of {e['burst']}",
    "rate.taken": _turn,
    "rate.paused": lambda e: f"paused {e.subject} for {e.time_to('until')}",
    "fact.observed": _observed,
    "fact.probing": lambda e: f"began to probe {e.subject}",
    "fact.probe_failed": lambda e: f"could not tell {e.subject}: the probe raised {e['cause']}",
}

_PROBED = {"working": "works", "dead": "is dead", "unverified": "could not be told"}

_ACCESS: dict[str, Callable[[_Facts], str]] = {
    "token.created": lambda e: f"made token {e['id']} for {e.subject}: {', '.join(e['allow'])}",
    "token.revoked": lambda e: f"revoked token {e['id']} of {e.subject}",
    "credential.stored": lambda e: f"stored {e.key}",
    "credential.lent": lambda e: f"borrowed {e.key}",
    "credential.probed": lambda e: f"probed {e.key}: it {_PROBED[e['health']]}",
    "credential.rotated": lambda e: f"rotated {e.subject} to version {e['version']}",
    "credential.refreshing": lambda e: f"began to refresh {e.key}",
    "credential.refreshed": lambda e: f"refreshed {e.subject} to version {e['version']}",
    "credential.revoked": lambda e: f"revoked {e.key}",
    "alert.credential_dead": lambda e: f"found {e.key} dead, and it is the one being lent",
    "alert.credential_rejected": lambda e: f"got a 401 for {e.key}, which nobody has replaced",
    "alert.refresh_in_doubt": lambda e: f"got no answer to a refresh of {e.key}; it may be used up",
    "webhook.set": lambda e: f"pointed the webhook {e.subject} at {e['host']}",
    "webhook.removed": lambda e: f"removed the webhook {e.subject}",
    "history.pruned": lambda e: f"began to prune the history before {e['before'][:10]}",
    "drill.ran": lambda e: f"ran a drill: {e['proved']} proved, {e['failed']} failed",
    "alert.test": lambda e: "raised a test alert",
}

_PRUNING: dict[str, Callable[[_Facts], str]] = {
    "record.pruned": lambda e: f"pruned {counted(e['versions'], 'old version')} of {e.subject}",
    **{
        f"{family}.summed_up": lambda e: f"was the last to use {e.subject} in the pruned history"
        for family in ("claim", "record", "rate", "fact")
    },
}

_METERED: dict[str, Callable[[_Facts], str]] = {
    "metered.reserved": lambda e: (
        f"began a run at {e.money('per_hour')} an hour in {e.subject}{e.until} {e.hold}{e.why}"
    ),
    "metered.replayed": lambda e: f"began attempt {e['attempt']} of a run in {e.subject} {e.hold}",
    "metered.extended": lambda e: f"extended a run in {e.subject} to {e.money()}{e.until} {e.hold}",
    "metered.stop_asked": lambda e: f"asked {e['reaper']} to stop a run in {e.subject} {e.hold}",
    "metered.reaping": lambda e: f"began to stop a run in {e.subject} as {e['reaper']} {e.hold}",
    "metered.unconfirmed": lambda e: (
        f"could not confirm the stop of a run in {e.subject} {e.hold}: {e['failure']}"
    ),
    "metered.stopped": lambda e: (
        f"confirmed the stop of a run in {e.subject} that cost {e.money('actual')} {e.hold}"
    ),
    "metered.released": lambda e: f"released a run in {e.subject} that never began {e.hold}",
    "alert.unreaped": lambda e: (
        f"has a resource in {e.subject} that is overdue and may still cost {e.money('per_hour')} "
        f"an hour {e.hold}; its reaper {e['reaper']} has not confirmed a stop"
        + (f": {e['failure']}" if e["failure"] else "")
    ),
}


def _by_card(e: _Facts) -> str:
    """In the card's own currency, which need not be the envelope's."""
    at = f" at {merchant}" if (merchant := e.data.get("merchant")) else ""
    return f"{money(e['amount'], e['currency'])}{at} on card {e['card']}"


def _attached(e: _Facts) -> str:
    what = f"pay for {e['auth']}" if e["auth"] else "wait for a purchase"
    return f"let a hold in {e.subject} {what} on card {e['card']} {e.hold}"


_CARDS: dict[str, Callable[[_Facts], str]] = {
    "card.set": lambda e: f"put card {e['card']} under {e.subject}, for {e['actor']}",
    "card.disabled": lambda e: f"disabled card {e['card']} of {e.subject}",
    "card.approved": lambda e: f"was granted {_by_card(e)} ({e['auth']})",
    "card.declined": lambda e: f"was declined {_by_card(e)} ({e['auth']}){e.why}",
    "card.withdrawn": lambda e: f"was granted {e['auth']} on card {e['card']} too late to count",
    "card.reported": lambda e: f"heard that {_by_card(e)} is {e['state']} ({e['auth']})",
    "card.transacted": lambda e: f"was charged {_by_card(e)} ({e['transaction']})",
    "card.booked": lambda e: f"counted {_by_card(e)} in {e.subject} ({e['transaction']})",
    "hold.attached": _attached,
    "alert.card_unapproved": lambda e: (
        f"has {_by_card(e)} that no hold covered; it takes room in {e.subject} all the same"
    ),
    "alert.card_unbooked": lambda e: f"has {_by_card(e)} that is kept, but not counted yet{e.why}",
    "alert.card_missed": lambda e: f"could not take {counted(e['count'], 'card event')}{e.why}",
}

WITHOUT_MONEY = {**SHARED_STATE, **_ACCESS, **_PRUNING, **_CARDS}

SENTENCES: dict[str, Callable[[_Facts], str]] = {
    **WITHOUT_MONEY,
    **_METERED,
    "alert.budget_request": lambda e: f"asks for {e.money()} more in {e.subject} {e.hold}{e.why}",
    "request.approved": lambda e: (
        f"granted {e['asked_by']} {e.money()} more in {e.subject} {e.hold}{e.why}"
    ),
    "request.denied": lambda e: (
        f"denied {e['asked_by']} {e.money()} more in {e.subject} {e.hold}{e.why}"
    ),
    "request.replaced": lambda e: f"took back its request for {e.money()} in {e.subject} {e.hold}",
    "envelope.set": lambda e: f"set {e.subject}: {summary(msgspec.convert(e.data, Envelope))}",
    "envelope.topped_up": lambda e: f"topped up {e.subject} by {e.money()}{e.counter}{e.why}",
    "limit.dropped": _dropped,
    "hold.reserved": lambda e: f"reserved {e.money()} in {e.subject}{e.until} {e.hold}{e.why}",
    "hold.replayed": lambda e: f"began attempt {e['attempt']} in {e.subject}{e.until} {e.hold}",
    "hold.restored": lambda e: f"undid a replay in {e.subject}, leaving it {e['state']} {e.hold}",
    "hold.extended": lambda e: (
        f"{'lowered' if e.data.get('lowered') else 'extended'} a hold in {e.subject} to "
        f"{e.money()}{e.until} {e.hold}"
    ),
    "hold.left_to_card": lambda e: (
        f"paid by card; {e.money()} in {e.subject} waits for the merchant{e.until} {e.hold}"
    ),
    "hold.doubted": lambda e: (
        f"left {e.money()} in {e.subject} in doubt after {e['cause']} {e.hold}"
    ),
    "hold.released": lambda e: f"released {e.money()} in {e.subject} {e.hold}",
    "hold.committed": _committed,
    "hold.adjusted": lambda e: (
        f"adjusted spend in {e.subject} to {e.money('actual')} {e.hold}{e.why}"
    ),
    "hold.billed": lambda e: (
        f"matched {e.money('billed')} of {e['source']}'s bills to a hold in {e.subject} {e.hold}"
        if e["billed"]
        else f"found a hold in {e.subject} no longer in {e['source']}'s bills {e.hold}"
    ),
    "bill.imported": lambda e: (
        f"imported the {e['state']} bill of {e['source']} for {e['period']} into {e.subject}: "
        f"{e.money('total')}"
    ),
    "bill.removed": lambda e: (
        f"removed the bill of {e['source']} for {e['period']} from {e.subject}: {e.money('total')}"
    ),
    "alert.outside": lambda e: (
        f"found {e.money()} that no hold covered in {e.subject}; the bill of {e['source']} for "
        f"{e['period']} has {e.money('outside')} of such spend"
    ),
    "usage.set": lambda e: (
        f"took in a change of {e.money('change')} in {e.subject} by {e['source']}"
    ),
    "spend.folded": lambda e: (
        f"folded {counted(e['holds'], 'old hold')} of {e['by']} in {e.subject} into {e.money()}"
    ),
    "source.set": lambda e: (
        f"set the source {e['source']} of {e.subject}, with the mode {e['mode']}"
    ),
    "source.removed": lambda e: f"removed the source {e['source']} of {e.subject}",
    "source.forgotten": lambda e: f"took back all that {e['source']} had counted in {e.subject}",
    "source.truncated": lambda e: (
        f"saw the table of {e['source']} emptied; its rows stay counted in {e.subject}"
    ),
    "alert.flagged_usage": lambda e: (
        f"flagged {counted(e['rows'], 'row')} of {e['source']} in {e.subject}, such as {e['key']}: "
        f"{e['problem']}"
    ),
    "spend.booked": lambda e: f"booked {e.money()} in {e.subject} {e.hold}{e.why}",
    "refund.capped": lambda e: (
        f"refunded {e.money()} more than was spent in {e.subject}{e.counter}; that gives no room"
    ),
    "refund.recounted": lambda e: (
        f"had refunds in {e.subject}{e.counter} recounted, which moves its spend by {e.money()}"
    ),
    "delegation.opened": lambda e: f"delegated {e.money()} to {e.subject}{e.until}",
    "delegation.extended": lambda e: f"extended {e.subject} to {e.money()}{e.until}",
    "delegation.recounted": lambda e: f"had {e.subject} recounted: {e.money()}{e.until}",
    "delegation.closed": lambda e: (
        f"closed {e.subject}: {e.money('spent')} spent, {e.money('returned')} returned"
    ),
    "delegation.expired": lambda e: (
        f"let {e.subject} expire: {e.money('spent')} spent, {e.money('returned')} returned"
    ),
    "freeze.set": lambda e: f"froze {freeze_target(e.subject, e['actor'])}{e.why}",
    "freeze.thawed": lambda e: f"thawed {freeze_target(e.subject, e['actor'])}",
    "shadow.refused": lambda e: (
        f"got {e.money()} in {e['asked_in']}, which {e.subject} would refuse if it were enforced"
    ),
    "alert.overage": lambda e: (
        f"spent {e.money('actual')} in {e.subject}, {e.money('overage')} more than was held "
        f"{e.hold}"
    ),
    "alert.expired": _expired,
    "alert.threshold": lambda e: (
        f"reached the {percent(e['share'])} mark of {e.subject}: {e.money('spent')} spent of "
        f"{e.money('cap')}{e.counter}"
    ),
}


def sentence(event: Event, unit: str) -> str:
    try:
        return SENTENCES[event.kind](_Facts(event, unit))
    except (LookupError, ValueError, TypeError, ArithmeticError, msgspec.MsgspecError):
        # Another release wrote it, with a kind or a shape that this one doesn't know.
        facts = (f"{name}={json.dumps(v, ensure_ascii=False)}" for name, v in event.data.items())
        return " ".join([event.kind, event.subject, *facts])
