from tests.model.clock.moves import go_to_an_edge
from tests.model.lines import ACTORS, NAMES, PREFIXES, Code, call, recent, some

_TTLS = (60, 1800, 7200, 86400)


def opening(dice, world):
    return ()


def some_fact(dice, world):
    """The variable of a fact that was read."""
    return Code(f"f{recent(dice, range(len(world.knowledge.reads)))}")


def _keep(world, line):
    return f"f{len(world.knowledge.reads)} = {line}"


def _observe(dice, world, name, based_on=()):
    options = some(dice, source=(0.3, "log"), ttl=(0.9, dice.choice(_TTLS)))
    options |= {"based_on": based_on} if based_on else {}
    value = dice.choice(["up", "up", "up", "down", None])
    return _keep(world, call(f"{dice.choice(ACTORS)}.facts.observe", name, value, **options))


def observe(dice, world):
    yield _observe(dice, world, dice.choice(NAMES))


def diagnose(dice, world):
    if world.knowledge.reads:
        grounds = [dice.choice([some_fact(dice, world), dice.choice(NAMES)]) for _ in range(2)]
        yield _observe(dice, world, dice.choice(NAMES), grounds[: dice.choice([1, 1, 2])])


def reason_in_a_chain(dice, world):
    """Chance alone would rarely stack three facts, and then move one beneath the top."""
    bottom, middle, top = dice.sample(NAMES, 3)
    for name, grounds in ((bottom, []), (middle, [bottom]), (top, [middle]), (bottom, [])):
        yield _observe(dice, world, name, grounds)
    if dice.random() < 0.5:
        yield _observe(dice, world, middle, dice.choice([[], [bottom]]))
    yield _keep(world, call("a.facts.get", top))


def ask(dice, world):
    probe = Code(f"lambda: {dice.choice([repr('up'), repr('down'), '1 / 0'])}")
    options = some(dice, max_age=(0.4, dice.choice([30, 600])), probe=(0.5, probe))
    options |= some(dice, ttl=(0.5 * ("probe" in options), dice.choice(_TTLS)))
    yield _keep(world, call(f"{dice.choice(ACTORS)}.facts.get", dice.choice(NAMES), **options))


def wait_for_an_expiry(dice, world):
    ends = [each.expires_at for seen in world.knowledge.sightings.values() for each in seen]
    yield from go_to_an_edge(dice, world, ends)
    yield "a.facts.list()"


def checks(dice, world):
    yield call("a.facts.list", dice.choice(PREFIXES))


MOVES = {observe: 6, diagnose: 4, reason_in_a_chain: 1, ask: 6, wait_for_an_expiry: 1}

MUST_REACH = {
    "fact expires",
    "fact confirmed",
    "fact disputed",
    "fact is older than max_age",
    "diagnosis lapses",
    "diagnosis of a diagnosis",
    "stale fact",
    "probe",
    "probe could not tell",
    "frozen observation",
}
