from tests.model.lines import ACTORS, call

MUST_REACH = {"thaw"}


def opening(dice, world):
    return ()


def _any_target(dice, world):
    return dice.choice(["*", *world.books.places]), dice.choice([None, None, *ACTORS])


def freeze(dice, world):
    name, actor = _any_target(dice, world)
    yield call("a.freeze", name, actor=actor)


def thaw(dice, world):
    name, actor = _any_target(dice, world)
    if world.freezes.in_force and dice.random() < 0.9:
        name, actor = dice.choice(world.freezes.in_force)
    yield call("b.thaw", name or "*", actor=actor)


def checks(dice, world):
    return ()  # A budget's status shows them.


MOVES = {freeze: 1.5, thaw: 3}
