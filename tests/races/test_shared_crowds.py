"""Processes that are set off together, on one key, claim, inbox, record, rate or fact."""

import time
from collections import Counter
from datetime import timedelta
from itertools import accumulate, combinations, count

import pytest

import earmark
from tests.support.ledgers import figures
from tests.support.processes import set_off
from tests.support.spenders import merged, outcome
from tests.support.stalls import before_each_commit
from tests.support.stores import is_postgres
from tests.support.waiting import until

CROWD = 4
ROUNDS = 10
INBOX = [f"inbox/{number:02}" for number in range(60)]


def run_each_key(parent, url, outbox):
    results = []
    with earmark.connect(url, actor="worker") as em:
        for round in range(ROUNDS):
            parent.line_up()
            results.append(em.act(f"send:{round}", outbox.send, spend=("team", 1)))
    return results


def test_one_key_runs_once_and_all_get_its_result(url, lead, processes, outbox):
    lead.envelopes.set("team", cap=ROUNDS)

    results = processes.race(run_each_key, [(url, outbox)] * CROWD, ROUNDS)

    assert results == [outbox.lines()] * CROWD
    assert figures(lead, "team") == (ROUNDS, 0, 0)


def verify_slowly(parent, url, outbox, name):
    def verify(act):
        outbox.add("verified")
        until(parent.says_stop)
        raise earmark.NotDone

    with earmark.connect(url, actor=name) as em:
        parent.line_up()
        return em.act("send:1", outbox.send, verify=verify)


def probe_slowly(parent, url, outbox, name, answers):
    def probe():
        outbox.add("probed")
        until(parent.says_stop)
        if not answers:
            raise TimeoutError
        return "up"

    with earmark.connect(url, actor=name) as em:
        parent.line_up()
        try:
            return em.facts.get("mailer/state", probe=probe).value
        except earmark.Outdated as outdated:
            return str(outdated)


def results_after_all_but_one_waited(lead, workers, cause):
    set_off(workers)
    until(
        lambda: (
            len({each.actor for each in lead.contention().blockers if each.cause == cause})
            == len(workers) - 1
        )
    )
    for worker in workers:
        worker.stop()
    return [worker.result() for worker in workers]


def test_one_caller_verifies_a_doubt_and_one_runs_it(url, lead, processes, outbox):
    with pytest.raises(ZeroDivisionError):
        lead.act("send:1", lambda act: 1 / 0)
    workers = [processes.start(verify_slowly, url, outbox, f"w{n}") for n in range(CROWD)]

    [receipt] = set(results_after_all_but_one_waited(lead, workers, "effect"))

    assert outbox.lines() == ["verified", receipt]


@pytest.mark.parametrize("answers", [True, False], ids=["answers", "times out"])
def test_one_probe_serves_all_askers(url, lead, processes, outbox, answers):
    workers = [processes.start(probe_slowly, url, outbox, f"w{n}", answers) for n in range(CROWD)]

    [answer] = set(results_after_all_but_one_waited(lead, workers, "fact"))

    assert answer.startswith("up" if answers else "Could not tell")
    assert outbox.lines() == ["probed"]


def claim_each_name(parent, url, slots):
    outcomes = []
    with earmark.connect(url, actor="replica") as em:
        for round in range(ROUNDS):
            parent.line_up()
            outcomes.append(outcome(em.claim, f"ticket/{round}", slots=slots, lease="1h"))
    return outcomes


@pytest.mark.parametrize("slots", [1, 3])
def test_a_new_name_admits_exactly_its_slots(url, lead, processes, slots):
    results = processes.race(claim_each_name, [(url, slots)] * CROWD, ROUNDS)

    rounds = [sorted(outcomes) for outcomes in zip(*results, strict=True)]
    assert rounds == [["Taken"] * (CROWD - slots) + ["granted"] * slots] * ROUNDS


def take_turns(parent, url, outbox, slots):
    fences = []
    with earmark.connect(url, actor="replica") as em:
        parent.line_up()
        for _ in range(ROUNDS):
            with em.claim("browser", slots=slots, wait="60s") as claim:
                outbox.add(1)
                fences.append(claim.fence)
                time.sleep(0.003)
                outbox.add(-1)
    return fences


@pytest.mark.parametrize("slots", [1, 2])
def test_waiters_never_overlap_beyond_the_slots(url, lead, processes, outbox, slots):
    fences = processes.race(take_turns, [(url, outbox, slots)] * CROWD)

    assert max(accumulate(map(int, outbox.lines()))) <= slots
    assert merged(fences) == list(range(1, CROWD * ROUNDS + 1))


def empty_the_inbox(parent, url, by_name):
    handled = []
    with earmark.connect(url, actor="replica") as em:

        def one_by_one():
            for name in INBOX:
                try:
                    yield em.claim(name)
                except earmark.Taken:
                    continue

        parent.line_up()
        for claim in one_by_one() if by_name else iter(lambda: em.claim_any(INBOX), None):
            handled.append(claim.name)
            claim.done()
    return handled


def test_each_item_of_an_inbox_is_handled_once(url, lead, processes):
    handled = processes.race(empty_the_inbox, [(url, False)] * CROWD + [(url, True)])

    assert merged(handled) == INBOX
    assert [claim.name for claim in lead.claims.list(done=True)] == INBOX


def edit_one_field(parent, url, field):
    with earmark.connect(url, actor=f"{field}-agent") as em:
        read = em.records.get("ticket/1")
        parent.line_up()
        try:
            em.records.put(read.name, read.value | {field: "new"}, expect=read.version)
        except earmark.Stale as stale:
            em.records.update(read.name, lambda value: value | {field: "new"})
            return stale.actor, stale.changed
    return None


def test_of_two_edits_at_once_one_is_stale_and_then_both_stand(url, lead, processes):
    lead.records.put("ticket/1", {"owner": "old", "state": "old"}, expect=0)

    refusals = processes.race(edit_one_field, [(url, "owner"), (url, "state")])

    assert refusals in ([None, ("owner-agent", ("owner",))], [("state-agent", ("state",)), None])
    assert lead.records.get("ticket/1").value == {"owner": "new", "state": "new"}


def count_up(parent, url):
    with earmark.connect(url, actor="replica") as em:
        parent.line_up()
        return [em.records.update("n", lambda n: n + 1, default=0).value for _ in range(25)]


def test_a_counter_loses_no_update(url, lead, processes):
    values = processes.race(count_up, [(url,)] * CROWD)

    expected = list(range(1, 25 * CROWD + 1))
    assert merged(values) == [record.value for record in lead.records.history("n")] == expected


def keep_throttling(parent, url, wait):
    with earmark.connect(url, actor="replica") as em:
        parent.line_up()
        while not parent.says_stop():
            outcome(em.throttle, "mailer", wait=wait)


def turns_taken(url, lead, processes, wait, are_enough):
    """The time of each turn, in the order of booking."""
    workers = [processes.start(keep_throttling, url, wait) for _ in range(CROWD)]
    set_off(workers)
    until(lambda: are_enough(Counter(each.pid for each in lead.journal(kind="rate.taken"))))
    for worker in workers:
        worker.stop()
    for worker in workers:
        worker.result()
    events = lead.journal(kind="rate.taken")
    return [each.at + timedelta(seconds=each.data["delay"]) for each in events]


@pytest.mark.parametrize("wait", [0, "60s"])
def test_no_stretch_of_time_has_more_than_the_burst_and_the_rate(url, lead, processes, wait):
    lead.rates.set("mailer", "50/s", burst=5)

    times = sorted(turns_taken(url, lead, processes, wait, lambda shares: shares.total() >= 30))

    for (first, start), (last, end) in combinations(enumerate(times), 2):
        assert last - first + 1 <= 5 + 50 * (end - start).total_seconds() + 0.001


def test_waiters_get_their_turns_in_the_order_of_asking(url, lead, processes):
    lead.rates.set("mailer", "20/s", burst=1)

    def none_is_starved(shares):
        return len(shares) == CROWD and min(shares.values()) >= 4

    turns = turns_taken(url, lead, processes, "60s", none_is_starved)

    assert turns == sorted(turns)


def work_until_frozen(parent, url, outbox, name):
    with earmark.connect(url, actor=name) as em:
        parent.line_up()
        try:
            for number in count():
                with em.claim(f"{name}/{number}") as claim:
                    em.act(f"{name}:{number}", outbox.send, claim=claim)
        except earmark.Frozen:
            return


def test_after_a_freeze_nothing_starts_and_what_had_started_settles(url, lead, processes, outbox):
    workers = [processes.start(work_until_frozen, url, outbox, f"w{n}") for n in range(CROWD)]
    set_off(workers)
    until(lambda: len({receipt.split()[1] for receipt in outbox.lines()}) == CROWD)

    lead.freeze("*")
    started_by_then = sorted(effect.key for effect in lead.effects.list(limit=None))

    for worker in workers:
        worker.result()
    assert outbox.keys() == started_by_then
    assert len(lead.effects.list(state="done", limit=None)) == len(started_by_then)
    [frozen] = lead.journal(kind="freeze.set")
    assert lead.journal(after=frozen.cursor, kind="claim.taken") == lead.claims.list() == []


def spend_slowly(parent, url, name):
    with earmark.connect(url, actor=name) as em, before_each_commit(lambda: time.sleep(0.01)):
        parent.line_up()
        while not parent.says_stop():
            em.reserve("hot", 1).commit(1)


def test_contention_names_what_processes_queue_for(url, lead, processes):
    lead.envelopes.set("hot")
    names = [f"w{n}" for n in range(CROWD)]
    workers = [processes.start(spend_slowly, url, name) for name in names]
    set_off(workers)
    until(lambda: sorted(each.actor for each in lead.contention().actors) == names)
    for worker in workers:
        worker.stop()
    for worker in workers:
        worker.result()

    found = lead.contention()

    cause, advice = ("envelope", "`delegate`") if is_postgres(url) else ("file", "PostgreSQL")
    worst = found.resources[0]
    assert (worst.subject, worst.cause) == ("hot", cause)
    assert worst.waits >= CROWD
    assert worst.waited_seconds > 0
    assert advice in found.advice[0]
