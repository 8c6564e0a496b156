"""Once-only effects at a provider that dedupes payments, and sends every mail that it is given."""

from earmark import Done, NotDone
from tests.model.lines import some
from tests.simulation.moves.budgets import pay, some_amount, some_path
from tests.simulation.moves.shared import CLAIMS, FACTS, LEASES, RATES, RECORDS


def set_up(world, em):
    """Effects use what the other moves set up."""


def _some_key(agent):
    number = agent.world.operations // 50 + agent.dice.randrange(2)
    return f"{agent.dice.choice(['mail', 'pay'])}:{number}"


def act(agent):
    dice = agent.dice
    parts = some(
        dice,
        claim=(0.25, dice.choice(CLAIMS)),
        spend=(0.5, (some_path(agent), some_amount(agent))),
        rate=(0.15, dice.choice(RATES)),
    )
    _act(agent, **parts)


def act_on_what_was_read(agent):
    em, dice = agent.em, agent.dice
    get, names = dice.choice([(em.records.get, RECORDS), (em.facts.get, FACTS)])
    read = agent.call(get, dice.choice(names))
    agent.work()
    _act(agent, unchanged=[read])


def act_under_a_claim(agent):
    claim = agent.call(agent.em.claim, agent.dice.choice(CLAIMS), lease=agent.dice.choice(LEASES))
    with agent.inside(claim):
        agent.work()
        _act(agent, claim=claim)


def _act(agent, **parts):
    dice, key, provider, checker = agent.dice, _some_key(agent), agent.provider, agent.checker
    dedupes = key.startswith("pay")

    def perform(act):
        checker.effects.began(key, act.attempt)
        agent.work()
        if agent.sometimes(0.25):
            raise dice.choice([NotDone, NotDone, TimeoutError])
        receipt = provider.deliver(key, act.attempt, act.id if dedupes else None)
        agent.work()
        if agent.sometimes(0.3):
            raise TimeoutError
        if "spend" in parts and agent.sometimes(0.5):
            pay(agent, act.hold)
        return receipt

    def verify(act):
        receipt = provider.find(key)
        agent.work()
        if agent.sometimes(0.15):
            raise TimeoutError
        if receipt is None:
            raise NotDone
        return Done(receipt)

    parts |= some(dice, verify=(0.3, verify), idempotent=(0.6 * dedupes, dice.choice([1, 30])))
    terms = {"lease": dice.choice(LEASES), "wait": dice.choice([0, 0, 0, 0.2])}
    checker.effects.returned(key, agent.call(agent.em.act, key, perform, **terms, **parts))


def resolve(agent):
    em = agent.operator
    if doubts := agent.call(em.effects.list, state="in_doubt"):
        key = agent.dice.choice(doubts[:3]).key
        receipt = agent.provider.find(key)
        agent.work()
        agent.call(em.effects.resolve, key, done=receipt is not None, result=receipt)


def erase(agent):
    agent.call(agent.operator.effects.erase, _some_key(agent))


MOVES = {act: 16, act_on_what_was_read: 2, act_under_a_claim: 2, resolve: 2, erase: 0.2}
