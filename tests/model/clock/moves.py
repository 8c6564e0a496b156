from datetime import timedelta

from tests.model.lines import call

MUST_REACH = set()
LEASES = (900, 1800, 7200)
"""So long that no heartbeat, which goes by real time, falls inside a test."""
_STARTS = (
    "2030-04-01T09:00Z",
    "2030-03-30T22:30Z",  # Amsterdam's clocks go forward tonight, on a month's last Sunday.
    "2030-10-26T23:10Z",  # They go back.
    "2030-11-03T03:40Z",  # So do New York's.
    "2030-12-31T17:50Z",  # A new year is 25 minutes away in Kathmandu.
    "2032-02-28T23:00Z",
)


def opening(dice, world):
    yield call("clock.set", dice.choice(_STARTS))


def go_to(moment):
    return call("clock.set", moment.isoformat())


def go_to_an_edge(dice, world, ends):
    """To the very moment that something ends, or the one before."""
    if soonest := sorted({end for end in ends if end > world.clock.now})[:2]:
        yield go_to(dice.choice(soonest) - timedelta(microseconds=dice.choice([0, 0, 1])))


def wait_a_little(dice, world):
    yield go_to(world.clock.after(dice.choice([1, 30, 60, 300, 600, 1800, 3600])))


def wait_long(dice, world):
    yield go_to(world.clock.after(3600 * dice.choice([2, 7, 24, 24 * 6, 24 * 31])))


def checks(dice, world):
    return ()


MOVES = {wait_a_little: 6, wait_long: 1}
