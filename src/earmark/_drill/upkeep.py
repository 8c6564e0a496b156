"""The drills on what must keep running, and on what the ledger stands on."""

from collections.abc import Iterator

from earmark._drill.stage import Line, Stage, judged
from earmark._queries.durability import GetDurability
from earmark._words.wording import counted, lasting


def durability(stage: Stage) -> Iterator[Line]:
    found = stage.em._link.query(GetDurability(), stage.em.actor)
    fault = f"A crash could lose commits: {'; '.join(found.faults)}."
    yield judged("durability", not found.faults, f"{found.settings}.", fault)


def sweeper(stage: Stage) -> Iterator[Line]:
    em, name = stage.em, f"{stage.scratch}/swept"
    if not (stage.is_server or em.tokens.list(limit=1) or em.webhooks.list()):
        why = "No server was ever set up. Without one, expiry alerts wait for the next reserve."
        yield Line("sweeper", "not_tested", why)
        return
    # Unlike a hold's, its expiry raises no alert. Reading the journal doesn't end it.
    em.envelopes.set(stage.scratch, cap=None)
    em.delegate(stage.scratch, "swept", 1, ttl=0.1)
    yield judged(
        "sweeper",
        bool(stage.wait_for(lambda: em.journal(name, kind="delegation.expired"))),
        "Something overdue was ended with nobody asking.",
        f"Nothing ended what was overdue within {lasting(stage.patience)}. Start `earmark serve`.",
    )


def alerts(stage: Stage) -> Iterator[Line]:
    em = stage.em
    if not em.webhooks.list():
        yield Line("alert", "not_tested", "No webhook is set, so alerts reach only the journal.")
        return
    id = em.webhooks.test()
    [cursor] = [
        e.cursor for e in em.journal("*", since="1h", kind="alert.test") if e.data["id"] == id
    ]
    stage.wait_for(lambda: all(hook.cursor >= cursor for hook in em.webhooks.list()))
    for hook in em.webhooks.list():
        why = hook.last_failure or "no server sent it"
        yield judged(
            f"alert {hook.name}",
            hook.cursor >= cursor,
            f"{hook.host} accepted a test alert.",
            f"A test alert did not reach {hook.host} within {lasting(stage.patience)} ({why}).",
        )


def credentials(stage: Stage) -> Iterator[Line]:
    if not (found := stage.em.credentials.list()):
        yield Line("credential", "not_tested", "The ledger holds none.")
    for each in found:
        name = f"credential {each.name}"
        if each.version is None:
            yield Line(name, "failed", "It has no key to lend.")
        elif each.probe_url is None:
            yield Line(name, "not_tested", "It was stored without a probe URL.")
        else:
            probe = stage.em.credentials.probe(each.name)
            yield judged(name, probe.health == "working", probe.message, probe.message)


def reapers(stage: Stage) -> Iterator[Line]:
    if not (found := stage.em.metered.reapers()):
        yield Line("reaper", "not_tested", "None has run, and no metered hold needs one.")
    for each in found:
        fault = f"It has {counted(each.overdue, 'overdue resource')} that it has not stopped."
        if not each.alive:
            fault = f"It isn't running, with {counted(each.open, 'open hold')}. See `earmark reap`."
        proof = f"It is alive on {each.host}, and nothing of its is overdue."
        yield judged(f"reaper {each.name}", each.alive and not each.overdue, proof, fault)


def sources(stage: Stage) -> Iterator[Line]:
    if not (found := stage.em.sources.list()):
        yield Line("source", "not_tested", "No usage table is followed.")
    for each in found:
        name = f"source {each.name}"
        if each.age is None:
            yield Line(name, "failed", "It has never caught up with its table.")
        elif each.max_age is None:
            why = f"It is {lasting(each.age)} old, and has no max_age to hold that against."
            yield Line(name, "not_tested", why)
        else:
            age = f"It is {lasting(each.age)} old, and may be {lasting(each.max_age)}."
            yield judged(name, not each.stale, age, age)
