"""Claims, records, rate limits and facts."""

from tests.model.lines import recent, some

CLAIMS = ("ticket/1", "ticket/2", "ticket/3")
RECORDS = ("doc/1", "doc/2")
LOG = "doc/log"
RATES = ("api/1", "api/2")
FACTS = ("seen/1", "seen/2", "seen/3")
LEASES = (0.4, 1, 1, 5)


def _rate(dice):
    return dice.choice(["2/s", "10/s", "90/min"]), dice.choice([2, 3, 5])


def set_up(world, em):
    for name in RATES:
        em.rates.set(name, *_rate(world.dice))
    for name in RECORDS:
        em.records.put(name, 0, expect=0)


def _terms(dice):
    options = some(dice, slots=(0.4, dice.choice([2, 2, 3])), max_runtime=(0.15, 0.6))
    return {"lease": dice.choice(LEASES), **options}


def claim(agent):
    dice = agent.dice
    if agent.sometimes(0.3):
        held = agent.call(agent.em.claim_any, dice.sample(CLAIMS, 2), **_terms(dice))
    else:
        wait = 0.2 * agent.sometimes(0.1)
        held = agent.call(agent.em.claim, dice.choice(CLAIMS), wait=wait, **_terms(dice))
    if held is not None:
        agent.checker.claims.was_handed(held)
        agent.board.claims.append(held.token)
        _work_under(agent, held)


def resume(agent):
    if agent.board.claims:
        token = recent(agent.dice, agent.board.claims)
        _work_under(agent, agent.call(agent.em.claims.resume, token))


def _work_under(agent, claim):
    with agent.inside(claim):
        agent.work()
        match agent.dice.choice(["write", "write", "write", "check", "nothing"]):
            case "write":
                append(agent, claim)
            case "check":
                agent.call(claim.check)
        if agent.sometimes(0.03):
            agent.call(claim.done)


def reopen(agent):
    agent.call(agent.operator.claims.reopen, agent.dice.choice(CLAIMS))


def append(agent, claim=None):
    number = next(agent.board.numbers)

    def add(entries):
        agent.work()
        return [*entries, number]

    agent.call(agent.em.records.update, LOG, add, default=[], claim=claim, wait=0.1)
    agent.checker.records.was_appended(LOG, number)


def overwrite(agent):
    records, name = agent.em.records, agent.dice.choice(RECORDS)
    version = 0 if agent.sometimes(0.2) else agent.call(records.get, name).version
    if agent.sometimes(0.5):
        agent.work()
    if agent.sometimes(0.05):
        agent.call(records.delete, name, expect=version)
    else:
        agent.call(records.put, name, next(agent.board.numbers), expect=version)


def erase(agent):
    agent.call(agent.operator.records.erase, agent.dice.choice(RECORDS))


def throttle(agent):
    dice = agent.dice
    cost, wait = dice.choice([1, 1, "0.5", 2]), dice.choice([0, 0, 1])
    agent.call(agent.em.throttle, dice.choice(RATES), cost, wait)


def change_rate(agent):
    dice, rates = agent.dice, agent.operator.rates
    if agent.sometimes(0.6):
        agent.call(rates.back_off, dice.choice(RATES), dice.choice([0.1, 1]))
    else:
        agent.call(rates.set, dice.choice(RATES), *_rate(dice))


def observe(agent):
    dice, facts = agent.dice, agent.em.facts
    name, ground = dice.sample(FACTS, 2)
    based_on = [ground] if agent.sometimes(0.4) else []
    if based_on and agent.sometimes(0.5):
        based_on = [agent.call(facts.get, ground)]
    terms = {"source": dice.choice(["log", "probe"]), "ttl": dice.choice([0.2, 1, 5, 60])}
    agent.call(facts.observe, name, agent.sometimes(0.75), based_on=based_on, **terms)


def recall(agent):
    def probe():
        agent.work()
        if agent.sometimes(0.2):
            raise TimeoutError
        return agent.sometimes(0.75)

    dice = agent.dice
    if agent.sometimes(0.15):
        agent.call(agent.em.facts.list)
    else:
        options = some(dice, max_age=(0.3, dice.choice([0.1, 1])), probe=(0.4, probe))
        agent.call(agent.em.facts.get, dice.choice(FACTS), ttl=1, wait=0.2, **options)


MOVES = {
    claim: 9,
    resume: 1,
    reopen: 1,
    append: 3,
    overwrite: 4,
    erase: 0.1,
    throttle: 7,
    change_rate: 0.6,
    observe: 5,
    recall: 6,
}
