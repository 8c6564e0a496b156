from tests.model.claims.moves import some_claim
from tests.model.lines import ACTORS, NAMES, PREFIXES, Code, call, some

_NAMES = NAMES[:3]


def opening(dice, world):
    return ()


def _value(dice):
    return dice.choice([None, 7, *[some(dice, x=(0.7, dice.randint(1, 2)), y=(0.5, None))] * 5])


def _expect(dice, world, name):
    current = world.records.current(name)
    if dice.random() < 0.7:
        return current.version if current else 0
    return dice.randint(0, len(world.records.versions[name]) + 1)


def _write(dice, world, verb, *arguments, **options):
    options |= some(dice, claim=(0.35, some_claim(dice, world)))
    return call(f"{dice.choice(ACTORS)}.records.{verb}", *arguments, **options)


def put(dice, world):
    name = dice.choice(_NAMES)
    yield _write(dice, world, "put", name, _value(dice), expect=_expect(dice, world, name))


def update(dice, world):
    wrap = Code("lambda value: {'x': str(value)[-9:]}")
    yield _write(dice, world, "update", dice.choice(_NAMES), wrap, **some(dice, default=(0.5, 0)))


def delete(dice, world):
    name = dice.choice(_NAMES)
    yield _write(dice, world, "delete", name, expect=_expect(dice, world, name) or 1)


def erase(dice, world):
    name = dice.choice(_NAMES)
    yield call(f"{dice.choice(ACTORS)}.records.erase", name)
    yield call("a.records.history", name)


def read(dice, world):
    yield f"rec{len(world.records.reads)} = " + call("a.records.get", dice.choice(_NAMES))


def checks(dice, world):
    yield call("a.records.list", dice.choice(PREFIXES))
    yield call("a.records.history", dice.choice(_NAMES), **some(dice, limit=(0.3, 2)))


MOVES = {put: 8, update: 2, delete: 2, erase: 1, read: 2}

MUST_REACH = {
    "stale record",
    "stale, since it is gone",
    "record deleted",
    "record erased",
    "record made again",
    "write under a claim",
    "write with a lost claim",
    "frozen write",
}
