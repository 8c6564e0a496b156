from math import ceil

from tests.model.clock.moves import go_to_an_edge
from tests.model.lines import ACTORS, call, some

RATES = ("p/x", "q")
_QUICK = "p/quick"  # A waiter sleeps in real time, so only here are turns booked.


def _set(dice, name):
    rate = dice.choice(["3.6/h", "3.6/h", "7.2/h", "1.5/min"])  # A microsecond's worth is exact.
    return call(
        "a.rates.set", name, rate, **some(dice, burst=(0.6, dice.choice(["2", "3", "4.5"])))
    )


def opening(dice, world):
    yield from (_set(dice, name) for name in RATES)
    yield call("a.rates.set", _QUICK, "4000/s", burst="2")


def some_cost(dice):
    return dice.choice(["0.5", "1", "1", "2", "3"])


def change(dice, world):
    yield _set(dice, dice.choice(RATES))


def throttle(dice, world):
    name = dice.choice([*RATES * 10, "unknown"])
    yield call(f"{dice.choice(ACTORS)}.throttle", name, some_cost(dice))


def queue_up(dice, world):
    for _ in range(dice.randint(2, 5)):
        wait = dice.choice([0, 0.0005, 0.002])
        if dice.random() < 0.15:
            yield call("a.rates.back_off", _QUICK, 0.001)
        yield call(f"{dice.choice(ACTORS)}.throttle", _QUICK, dice.choice("12"), wait=wait)


def back_off(dice, world):
    yield call("a.rates.back_off", dice.choice(RATES), dice.choice([20, 600]))


def come_back_for_a_turn(dice, world):
    name = dice.choice(RATES)
    turn = world.clock.after(ceil(world.rates.delay(name, 2) * 10**6) / 10**6)
    yield from go_to_an_edge(dice, world, [turn])
    yield call("a.throttle", name, "2")


def checks(dice, world):
    yield call("a.rates.get", dice.choice(RATES))


MOVES = {change: 1, throttle: 6, queue_up: 1, back_off: 1, come_back_for_a_turn: 1}

MUST_REACH = {
    "turn at once",
    "turn booked",
    "rate limited",
    "rate is paused",
    "cost above the burst",
    "rate changed while in use",
    "frozen turn",
}
