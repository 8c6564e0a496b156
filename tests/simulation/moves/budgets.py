"""Spending, and what operators do meanwhile. Few names and tight caps make agents collide."""

from contextlib import contextmanager
from decimal import Decimal

from earmark import Limit, NoRoom, NotDone
from earmark._core.values.names import root_of
from tests.model.lines import ACTORS, recent, some
from tests.simulation.scheduler import Cancelled

ENVELOPES = ("p", "p/x", "p/x/y", "p/xy", "pq")
"""Some begin like another that they are not under, which a match by text would confuse."""
CUSTOMERS = ("c/1", "c/2", "c/3")
TEAMS = ("t/red", "t/blue")
"""Only histories with contracts have these. Their first use makes them."""
_PERIODS = (None, "hour", "hour", "day", "month")
_ZONES = (None, "UTC", "Europe/Amsterdam", "Asia/Kathmandu")
_AMOUNTS = tuple(map(Decimal, ["0.25", "0.5", "1", "1", "2", "3", "5", "7.5"]))
_TTLS = (0.2, 1, 3, 10, 60, 7200)
_SMALLEST = Decimal("1e-12")


def _settings(dice, chance):
    shapes = [(period, each) for period in (None, "hour", "day") for each in (False, True)]
    limits = [Limit(dice.choice([20, 50, 150]), *shape) for shape in dice.sample(shapes, 2)]
    return some(
        dice,
        cap=(chance, dice.choice([None, 20, 50, 100, 200, 400])),
        period=(chance, dice.choice(_PERIODS)),
        tz=(chance / 2, dice.choice(_ZONES)),
        limits=(chance / 2, limits[: dice.randint(0, 2)]),
        max_hold=(chance / 4, dice.choice([None, 4, 10])),
        enforce=(chance / 4, dice.random() < 0.6),
        alert_at=(chance / 4, dice.choice([None, [0.5, 0.9]])),
        pad=(chance / 8, dice.choice([None, 2, "auto"])),
    )


def set_up(world, em):
    # Below an envelope without limits, branches are locked one by one.
    unlimited = ENVELOPES[: world.dice.choice([0, 0, 1, 1, 2])]
    for path in ENVELOPES:
        lifted = {"cap": None, "limits": [], "pad": None} if path in unlimited else {}
        em.envelopes.set(path, **_settings(world.dice, 0.7) | lifted)


def some_path(agent):
    delegations = agent.board.delegations
    if agent.world.has_contracts and agent.sometimes(0.45):
        return agent.dice.choice([*CUSTOMERS, *CUSTOMERS, *TEAMS])
    if delegations and agent.sometimes(0.4):
        return agent.dice.choice(delegations[-3:])
    return agent.dice.choice(ENVELOPES)


def some_amount(agent):
    return agent.dice.choice(_AMOUNTS)


def some_labels(agent):
    if not agent.world.has_contracts:
        return {}
    dice = agent.dice
    team = dice.choice(TEAMS).removeprefix("t/")
    return {"labels": some(dice, team=(0.93, team), ticket=(0.7, dice.choice("12")))}


def some_trees(agent, path):
    """Labels, and other trees in any order, so that calls name them in opposite orders."""
    options = some_labels(agent)
    if options and agent.sometimes(0.35):
        others = [agent.dice.choice(each) for each in (ENVELOPES[:4], ["pq"], CUSTOMERS)]
        others = [each for each in others if root_of(each) != root_of(path)]
        options["also"] = agent.dice.sample(others, agent.dice.randint(1, 2))
    return options


def pay(agent, hold):
    """Spend at the provider, and record it."""
    share = agent.dice.choice([0, 1, 2, 2, 4, 4, 5])
    cost = agent.provider.charge(hold.id, (hold.amount * share / 4).quantize(_SMALLEST))
    agent.work()
    by_id = agent.sometimes(0.2)
    _record(agent, hold.id, *((agent.em.commit, hold.id) if by_id else (hold.commit,)), cost)


def _record(agent, charge, *call, **options):
    try:
        agent.call(*call, **options)
    except Cancelled:
        if not agent.has_token:  # Or the ledger may have refused it.
            agent.checker.spend.was_cancelled(charge, agent.process)
        raise
    agent.checker.spend.was_acknowledged(charge)


def _at_the_edge(agent, ask, amount):
    """After a refusal, ask for all that is left, or for the least bit more."""
    try:
        return ask(amount)
    except NoRoom as refusal:
        if not refusal.available or agent.sometimes(0.5):
            raise
        return ask(refusal.available + agent.dice.choice([0, _SMALLEST]))


def _grow(agent, grant, by):
    _at_the_edge(agent, lambda more: agent.call(grant.extend, amount=grant.amount + more), by)


def _reserve(agent, path, amount, key=None, in_doubt=0.5):
    """A hold that doesn't ask for doubt here does when its block is entered."""
    options = some(
        agent.dice,
        key=(key is not None, key),
        at_least=(0.15, min(amount, _AMOUNTS[0])),
        on_expire=(in_doubt, "doubt"),
        wait=(0.03, 0.3),
    )
    options |= some_trees(agent, path)
    hold = agent.call(agent.em.reserve, path, amount, ttl=agent.dice.choice(_TTLS), **options)
    agent.checker.budgets.was_handed(hold)
    agent.board.holds.append(hold.id)
    return hold


@contextmanager
def _watched(agent, hold):
    ttl = hold._options.ttl / 1_000_000
    agent.checker.blocks.entered(hold, agent, ttl)
    try:
        yield ttl
    finally:
        agent.checker.blocks.left(hold)


def _reserve_and_enter(agent, path, amount):
    """The client looks at its caller's code, so only a literal `with` gets a block's defaults."""

    @contextmanager
    def reserving():
        options = some_trees(agent, path)
        with agent.em.reserve(path, amount, ttl=agent.dice.choice(_TTLS), **options) as hold:
            agent.checker.budgets.was_handed(hold)
            agent.board.holds.append(hold.id)
            yield hold

    block = reserving()
    block.on_behalf_of = agent.em  # For the story, which names each call's client.
    return block


def _use(agent, block):
    with agent.inside(block) as hold, _watched(agent, hold) as ttl:
        agent.work()
        if ttl <= 1 and agent.sometimes(0.15):
            agent.world.scheduler.wait(ttl * (1 + agent.dice.random()))
        if agent.sometimes(0.15):
            agent.call(hold.extend, agent.dice.choice(_TTLS))
        if agent.sometimes(0.2):
            _grow(agent, hold, some_amount(agent))
        match agent.dice.choice(["pay"] * 6 + ["release", "not done", "time out", "estimate"]):
            case "pay":
                pay(agent, hold)
            case "release":
                agent.call(hold.release)
            case "not done":
                raise NotDone
            case "time out":
                raise TimeoutError


def spend(agent):
    path, amount = some_path(agent), some_amount(agent)
    if agent.sometimes(0.25):
        _use(agent, _reserve_and_enter(agent, path, amount))
    else:
        _use(agent, _at_the_edge(agent, lambda it: _reserve(agent, path, it), amount))


def spend_on_a_job(agent):
    """Several agents get the same job, as from a queue that delivers again."""
    key = f"job:{agent.world.operations // 40 + agent.dice.randrange(2)}"
    terms = some_path(agent), some_amount(agent)
    if agent.sometimes(0.85):
        terms = agent.board.jobs.setdefault(key, terms)
    _use(agent, _reserve(agent, *terms, key))


def retry_under_a_freeze(agent):
    """Left to chance, a freeze would seldom fall between a job's first try and its second."""
    path, key = agent.dice.choice(ENVELOPES), f"retried:{next(agent.board.numbers)}"
    terms = path, some_amount(agent), key
    hold = _reserve(agent, *terms)
    try:
        agent.call(agent.operator.freeze, path)
        _reserve(agent, *terms)
    finally:
        agent.call(agent.operator.thaw, path)
        agent.call(hold.release)


def reserve_and_forget(agent):
    _reserve(agent, some_path(agent), some_amount(agent), in_doubt=0.08)


def book(agent, path=None):
    name = f"bill:{next(agent.board.numbers)}"
    factor = agent.dice.choice([1, 1, -1, -4, 30 if agent.has_token else 1])
    amount = agent.provider.charge(name, some_amount(agent) * factor)
    key = name if agent.sometimes(0.5) else None
    path = path or some_path(agent)
    options = some_trees(agent, path)
    for _ in range(agent.dice.randint(1, 2) if key else 1):
        _record(agent, name, agent.em.book, path, amount, key=key, note=name, **options)


def settle_for_another(agent):
    if agent.board.holds:
        id, em = recent(agent.dice, agent.board.holds), agent.operator
        if agent.sometimes(0.6):
            agent.call(em.release, id)
        else:
            agent.call(em.holds.adjust, id, some_amount(agent))


def delegate(agent):
    dice, path, name = agent.dice, some_path(agent), agent.dice.choice("uvw")
    options = {"key": dice.choice([None, name]), "ttl": dice.choice(_TTLS[1:])}

    def ask(amount):
        return agent.call(agent.em.delegate, path, name, amount, **options)

    delegation = _at_the_edge(agent, ask, dice.choice([6, 15]))
    agent.board.delegations.append(delegation.path)
    if agent.sometimes(0.5):
        with agent.inside(delegation):
            for _ in range(3):
                _use(agent, _reserve(agent, delegation.path, some_amount(agent)))


def change_delegation(agent):
    if agent.board.delegations:
        dice = agent.dice
        it = agent.call(agent.em.delegations.get, recent(dice, agent.board.delegations))
        match dice.choice(["close", "prolong", "grow", "grow"]):
            case "close":
                agent.call(it.close)
            case "prolong":
                agent.call(it.extend, dice.choice(_TTLS))
            case "grow":
                _grow(agent, it, 8)


def change_envelope(agent):
    path = agent.dice.choice(ENVELOPES)
    agent.call(agent.operator.envelopes.set, path, **_settings(agent.dice, 0.4))


def top_up(agent):
    dice = agent.dice
    options = some(dice, period=(0.2, dice.choice(_PERIODS)), actor=(0.1, dice.choice(ACTORS)))
    agent.call(agent.em.envelopes.top_up, dice.choice(ENVELOPES), dice.choice([5, 20]), **options)


def look(agent):
    agent.call(agent.em.status, some_path(agent))


def sweep(agent):
    agent.call(agent.operator.sweep)


MOVES = {
    spend: 20,
    spend_on_a_job: 9,
    retry_under_a_freeze: 0.3,
    reserve_and_forget: 3,
    book: 3,
    settle_for_another: 1.5,
    delegate: 4,
    change_delegation: 2,
    change_envelope: 1.5,
    top_up: 1.5,
    look: 1.5,
    sweep: 0.2,
}
