"""Selling to customers: plans, credits, other trees, approvals, end users and statements.

The spending itself is that of the other themes, which add labels and trees in these histories.
"""

from datetime import timedelta

from earmark import Limit, NeedsApproval, NoRoom
from earmark._core.values.names import root_of
from tests.model.lines import recent, some
from tests.simulation.clock import moment
from tests.simulation.moves.access import take_token
from tests.simulation.moves.budgets import (
    CUSTOMERS,
    ENVELOPES,
    TEAMS,
    pay,
    some_amount,
    some_labels,
    some_path,
    some_trees,
    spend,
)

_PLANS = ("basic", "pro")
_PERIODS = ("hour", "hour", "day", "month", "month")
_ALSO = {
    "c": ["t/{team}", "t/{team}", "pq"],
    "p": ["t/{team}", "t", "pq"],
    "pq": ["p", "t/red"],
    "t": ["pq", "p"],
}
"""By tree. Some name each other."""
_USERS = ("users/1", "users/2", "users2/1", "a")


def _terms(dice, chance, tree):
    period = dice.choice(_PERIODS)
    limits = [
        Limit(dice.choice([8, 25, 80]), dice.choice([None, period]), per="ticket"),
        Limit(dice.choice([25, 80]), dice.choice(_PERIODS), per=dice.choice(["team", "actor"])),
        Limit(dice.choice([30, 60]), period),
    ]
    terms = some(
        dice,
        cap=(chance, dice.choice([0, 5, 15, 15, 40] if tree == "c" else [40, 100, 300])),
        limits=(chance / 2, dice.sample(limits, dice.randint(0, 2))),
        approve_above=(chance / 3, dice.choice([None, 4, 6])),
        max_hold=(chance / 3, dice.choice([None, 5, 7])),
        also=(chance / 2, dice.sample(_ALSO[tree], dice.choice([0, 1, 1]))),
    )
    if dice.random() < chance:
        terms |= {"period": period} | some(dice, rollover=(0.5, dice.choice([None, 6, 20])))
    return terms


def _calendar(dice, chance):
    return some(
        dice,
        start_day=(chance, dice.choice([None, 17, 27, 31, 31])),
        tz=(chance / 3, dice.choice([None, "Europe/Amsterdam"])),
    )


def set_up(world, em):
    dice = world.dice
    em.plans.set("team", dice.choice([60, 200]), period=dice.choice(_PERIODS))
    em.envelopes.set("t", default_plan="team", **_terms(dice, 0.3, "t"))
    em.envelopes.set(TEAMS[0])
    for name in _PLANS:
        em.plans.set(name, **_terms(dice, 1, "c"))
    em.envelopes.set("c", dice.choice([None, 300]), default_plan=_PLANS[0], **_calendar(dice, 0.7))
    em.credits.grant(CUSTOMERS[0], 30, key="welcome")
    for path in dice.sample(ENVELOPES, 2):
        em.envelopes.set(path, **_terms(dice, 0.6, root_of(path)), **_calendar(dice, 0.5))


def _envelope(agent):
    return agent.dice.choice([*CUSTOMERS * 3, *TEAMS, *ENVELOPES, "c"])


def _repeated_key(agent, kind, *terms):
    """A webhook that is delivered again, now and then with other contents."""
    key = f"{kind}:{agent.world.operations // 30}"
    return key, agent.board.jobs.setdefault(key, terms) if agent.sometimes(0.9) else terms


def change_plan(agent):
    terms = _terms(agent.dice, 0.4, "c")
    agent.call(agent.operator.plans.set, agent.dice.choice(_PLANS), **terms)


def change_contract(agent):
    dice, path = agent.dice, _envelope(agent)
    settings = _terms(dice, 0.25, root_of(path)) | _calendar(dice, 0.25)
    if path in CUSTOMERS:
        settings |= some(dice, plan=(0.4, dice.choice([*_PLANS, *_PLANS, None])))
    agent.call(agent.operator.envelopes.set, path, **settings)


def archive(agent):
    path = _envelope(agent)
    try:
        agent.call(agent.operator.envelopes.set, path, archived=True)
        spend(agent)
    finally:
        agent.call(agent.operator.envelopes.set, path, archived=False)


def grant_credit(agent):
    dice = agent.dice
    key, terms = _repeated_key(agent, "payment", _envelope(agent), dice.choice([3, 10, 30]))
    options = some(
        dice, ttl=(0.5, dice.choice([1, 5, 4000])), priority=(0.5, dice.choice([10, 90]))
    )
    agent.board.credits.append(agent.call(agent.em.credits.grant, *terms, key=key, **options).id)


def revoke_credit(agent):
    if agent.board.credits:
        agent.call(agent.operator.credits.revoke, recent(agent.dice, agent.board.credits))


def top_up(agent):
    dice = agent.dice
    options = some(dice, labels=(0.3, {"ticket": dice.choice("12")}))
    key, (path, options) = _repeated_key(agent, "top-up", _envelope(agent), options)
    agent.call(agent.em.envelopes.top_up, path, 5, key=key, **options)


def refund(agent):
    if agent.board.holds:
        dice = agent.dice
        terms = dice.choice(agent.board.holds[-20:]), dice.choice([None, "0.25", "0.25", 1])
        key, terms = _repeated_key(agent, "refund", *terms)
        agent.call(agent.operator.holds.refund, *terms, key=key)


def spend_with_approval(agent):
    """Asks, may get a person's answer, and then tries twice: an approval is for one hold."""
    dice, path = agent.dice, some_path(agent)
    options = some_trees(agent, path) | some(dice, at_least=(0.4, 5), key=(0.2, "large"))

    def reserve():
        return agent.call(agent.em.reserve, path, 8, ttl=3, **options)

    try:
        if agent.sometimes(0.3):
            labels = options["labels"]
            id = agent.call(agent.em.requests.ask, path, 8, reason="large", labels=labels).id
        else:
            return pay(agent, reserve())
    except NeedsApproval as refusal:
        id = refusal.request
    agent.board.requests.append(id)
    _approve(agent, id)
    for _ in range(2):
        agent.work()
        pay(agent, reserve())
    return None


def approve(agent):
    if agent.board.requests:
        _approve(agent, recent(agent.dice, agent.board.requests))


def _approve(agent, id):
    """Now and then the asker tries it, and things change between reading and approving."""
    dice, requests = agent.dice, (agent.em if agent.sometimes(0.2) else agent.operator).requests
    options = some(dice, ttl=(0.3, dice.choice([0.01, 1])), amount=(0.15, 7))
    if agent.sometimes(0.5):
        options["changes"] = agent.call(requests.get, id).changes
        agent.work()
    agent.call(requests.approve, id, **options)


def serve_users(agent):
    """A backend's token names its end users, and sometimes somebody who isn't one."""
    dice = agent.dice
    allow = ["as:users", dice.choice(["spend:c", "spend:c/1", "manage:c"])]
    allow += dice.sample(["spend:p", "spend:pq", "manage:t"], 2)
    take_token(agent, agent.operator, "backend", allow)
    digest = agent.board.tokens[-1][1]
    for _ in range(3):
        agent.act_as(dice.choice(_USERS[:2] if agent.sometimes(0.8) else _USERS), digest)
        dice.choice([spend, spend, spend_with_approval])(agent)


def outrun(agent):
    """A run passes its deadline, and then somebody takes all that is left in its other tree."""
    em, path = agent.operator, agent.dice.choice(CUSTOMERS)
    agent.call(em.envelopes.set, path, also="pq")
    agent.call(em.metered.reserve, path, 1800, 0.1, reaper="cloud", **some_labels(agent))
    agent.world.scheduler.wait(0.5)
    try:
        agent.call(em.delegate, "pq", "rest", 1000, ttl=0.2)
    except NoRoom as refusal:
        agent.call(em.delegate, "pq", "rest", refusal.available, ttl=0.2)


def book_late(agent):
    """A bill for an earlier period, which may have rolled over or been closed."""
    dice, path = agent.dice, _envelope(agent)
    at = moment(agent.world.clock.on_machines) - timedelta(hours=dice.choice([1, 24, 500, 1000]))
    amount = some_amount(agent) * dice.choice([1, 1, 3, -1])
    options = some_trees(agent, path)
    hold = agent.call(agent.em.book, path, amount, at=at, kind=dice.choice("xy"), **options)
    if hold:  # None if it waits on disk.
        agent.board.holds.append(hold.id)


def book_without_labels(agent):
    """Left to chance, a booking would seldom lack the very label that a setting needs."""
    em, path = agent.operator, agent.dice.choice(CUSTOMERS)
    agent.call(em.envelopes.set, path, also="t/{team}")
    agent.call(em.book, path, some_amount(agent))


def close_month(agent):
    dice, statements = agent.dice, agent.operator.statements
    today = moment(agent.world.clock.on_machines)
    month = dice.choice([None, *(f"{today - timedelta(days):%Y-%m}" for days in (35, 65))])
    match dice.choice(["one", "one", "all", "read"]):
        case "one":
            agent.call(statements.close, _envelope(agent), month, by=dice.choice(["kind", "actor"]))
        case "all":
            agent.call(statements.close_children, "c", month)
        case "read":
            agent.call(statements.get, _envelope(agent), month)


def correct_a_closed_month(agent):
    """Left to chance, a late bill would seldom fall between two closings of one envelope."""
    path, statements = _envelope(agent), agent.operator.statements
    day = moment(agent.world.clock.on_machines) - timedelta(days=100)
    closed = agent.call(statements.close, path, f"{day:%Y-%m}")
    at = closed.period_start + timedelta(hours=agent.dice.choice([0, 100]))
    agent.call(agent.em.book, path, some_amount(agent), at=at, **some_trees(agent, path))
    agent.call(statements.close, path)


def let_an_hour_pass(agent):
    """A history lasts seconds, and allowance rolls over only as periods end."""
    agent.world.note("an hour passes")
    agent.world.faults.move_the_clock(3600)


def look(agent):
    agent.call(agent.em.status, some_path(agent), **some_labels(agent))


MOVES = {
    change_plan: 1,
    change_contract: 1.5,
    archive: 0.3,
    grant_credit: 4,
    revoke_credit: 0.7,
    top_up: 1.5,
    refund: 3,
    spend_with_approval: 3,
    approve: 1,
    serve_users: 1,
    outrun: 0.4,
    book_late: 3,
    book_without_labels: 0.2,
    close_month: 2.5,
    correct_a_closed_month: 0.5,
    let_an_hour_pass: 0.6,
    look: 2,
}
