"""Freezes, tokens and providers' keys."""

from earmark import InDoubt, NotDone
from earmark._core.values.secrets import digest_of
from tests.model.lines import ACTORS, recent
from tests.simulation.moves.shared import LEASES, throttle

_FREEZABLE = ("*", "p", "p/x", "pq", "mail", "ticket", "doc", "api", "seen", "keys")
_PERMISSIONS = (
    *("spend:p", "spend:p/x", "spend:pq", "manage:pq", "act:mail", "act:pay", "claim:ticket"),
    *("write:doc", "throttle:api", "observe:seen", "borrow:keys", "refresh:keys"),
)
_SHARED_KEY, _SINGLE_USE_KEY = "keys/api", "keys/login"


def set_up(world, em):
    for name in (_SHARED_KEY, _SINGLE_USE_KEY):
        em.credentials.put(name, world.provider.issue_key())


def freeze(agent):
    em, name = agent.operator, agent.dice.choice(_FREEZABLE)
    actor = agent.dice.choice([None, None, *ACTORS])
    try:
        agent.call(em.freeze, name, actor=actor)
        agent.work()
    finally:
        agent.call(em.thaw, name, actor=actor)


def thaw_what_was_left(agent):
    for name, actor in agent.checker.freezes.in_force():
        agent.call(agent.operator.thaw, name, actor=actor)


def take_token(agent, em, actor, allow, **options):
    token = agent.call(em.tokens.create, actor, allow, **options)
    agent.board.tokens.append((token.actor, digest_of(token.token)))
    agent.board.secrets.append(token.token)
    agent.act_as(*agent.board.tokens[-1])
    return token


def create_token(agent):
    dice = agent.dice
    allow, ttl = dice.sample(_PERMISSIONS, 9), dice.choice([None, None, 2, 20])
    return take_token(agent, agent.operator, dice.choice(ACTORS), allow, ttl=ttl)


def hire_a_worker(agent):
    """A lead mints a token for its worker, and may lose its own before the worker starts."""
    lead = create_token(agent)
    allow = agent.dice.sample(lead.allow if agent.sometimes(0.9) else _PERMISSIONS, 7)
    allow = [each for each in allow if not each.startswith("spend")]
    if agent.sometimes(0.3):
        delegation = agent.call(agent.em.delegate, "p", "hired", 5, ttl=1)
        agent.board.delegations.append(delegation.path)
        allow.append(f"spend:{delegation.path}")
    take_token(agent, agent.em, "worker", allow)
    if agent.sometimes(0.3):
        agent.call(agent.operator.tokens.revoke, lead.id)
    throttle(agent)


def overspend(agent):
    """An agent whose token is for one envelope alone reports more than that could pay."""
    path = agent.dice.choice(["p/x", "p/x/y", "p/xy"])
    take_token(agent, agent.operator, agent.dice.choice(ACTORS), [f"spend:{path}"])
    hold = agent.call(agent.em.book, path, 150) if agent.sometimes(0.5) else None
    if hold is None:
        agent.call((hold := agent.call(agent.em.reserve, path, 1)).commit, 150)
    agent.board.holds.append(hold.id)
    agent.work()
    if agent.sometimes(0.8):
        agent.call(agent.operator.holds.adjust, hold.id, agent.dice.choice([0, 5]))


def revoke_token(agent):
    if ids := agent.checker.tokens.ids():
        agent.call(agent.operator.tokens.revoke, recent(agent.dice, ids))


def _borrow(agent, name):
    return agent.inside(agent.call(agent.em.credential, name, lease=agent.dice.choice(LEASES)))


def use_key(agent):
    with _borrow(agent, _SHARED_KEY) as key:
        agent.work()
        if not agent.provider.accepts(key.secret):
            agent.call(key.rejected)


def rotate_key(agent):
    provider = agent.provider
    steps = {"probe": provider.accepts, "revoke": provider.revoke, "wait": 0.3}
    agent.call(agent.operator.credentials.rotate, _SHARED_KEY, provider.issue_key(), **steps)


def refresh_key(agent):
    provider = agent.provider

    def trade(old):
        agent.work()
        if agent.sometimes(0.15):
            raise NotDone
        agent.checker.credentials.is_traded(old)
        provider.revoke(old)
        agent.work()
        if agent.sometimes(0.15):
            raise TimeoutError
        return provider.issue_key()

    try:
        with _borrow(agent, _SINGLE_USE_KEY) as key:
            agent.call(key.refresh, trade, wait=0.2)
    except InDoubt:
        agent.call(agent.operator.credentials.put, _SINGLE_USE_KEY, provider.issue_key())


MOVES = {
    freeze: 1,
    thaw_what_was_left: 1,
    create_token: 1,
    hire_a_worker: 1,
    overspend: 0.7,
    revoke_token: 0.7,
    use_key: 2.5,
    rotate_key: 0.5,
    refresh_key: 2,
}
