from tests.model.clock.moves import LEASES, go_to_an_edge
from tests.model.lines import ACTORS, NAMES, PREFIXES, Code, call, recent, some


def opening(dice, world):
    return ()


def some_claim(dice, world):
    """The variable of a claim, most often a live one. None if there is none yet."""
    handles = world.claims.handles
    live = [handle for handle in handles if world.claims.is_live(handle.grant)]
    if not handles:
        return None
    return Code(
        f"c{handles.index(recent(dice, live if live and dice.random() < 0.6 else handles))}"
    )


def _take(dice, world, line):
    count = len(world.claims.handles)
    yield f"c{count} = {line}"
    if len(world.claims.handles) > count and dice.random() < 0.4:
        yield f"enter(c{count})"


def _terms(dice):
    options = some(dice, slots=(0.5, dice.randint(2, 3)), max_runtime=(0.4, dice.choice(LEASES)))
    return {"lease": dice.choice(LEASES), **options}


def claim(dice, world):
    line = call(f"{dice.choice(ACTORS)}.claim", dice.choice(NAMES), **_terms(dice))
    yield from _take(dice, world, line)


def claim_any(dice, world):
    names = dice.sample(NAMES, dice.randint(1, 3))
    yield from _take(dice, world, call(f"{dice.choice(ACTORS)}.claim_any", names, **_terms(dice)))


def resume(dice, world):
    if held := some_claim(dice, world):
        yield from _take(dice, world, f"{dice.choice(ACTORS)}.claims.resume({held}.token)")


def use(dice, world):
    if held := some_claim(dice, world):
        yield f"{held}.{dice.choice(['check', 'check', 'release', 'release', 'done'])}()"
        yield f"a.claims.get({held}.name)"


def leave_block(dice, world):
    if inside := [index for index, each in enumerate(world.claims.handles) if each.in_block]:
        index = recent(dice, inside)
        # A loss is raised once. Whether an earlier refusal with two reasons named it is left open.
        fails = world.claims.handles[index].may_know_of_its_loss or dice.random() < 0.3
        yield f"leave(c{index}, {'TimeoutError' if fails else None})"
        yield f"a.claims.get(c{index}.name)"


def reopen(dice, world):
    yield call("a.claims.reopen", dice.choice([*world.claims.done_by, dice.choice(NAMES)]))


def wait_for_a_lease(dice, world):
    yield from go_to_an_edge(dice, world, [grant.expires_at for grant in world.claims.grants])


def checks(dice, world):
    yield call("a.claims.list", dice.choice(PREFIXES), done=dice.random() < 0.3)


MOVES = {
    claim: 7,
    claim_any: 3,
    resume: 1.5,
    use: 8,
    leave_block: 2,
    reopen: 2,
    wait_for_a_lease: 1,
}

MUST_REACH = {
    "claim taken",
    "claim on what is done",
    "second slot",
    "a holder allows fewer slots",
    "renewal stops at max_runtime",
    "check with a lost claim",
    "release with a lost claim",
    "done with a lost claim",
    "claim_any skips a name",
    "claim_any finds none",
    "resume",
    "reopen",
    "frozen claim",
}
