"""Tool calls through the `Guard` that every proxy and hook asks, by agents that tend to loop."""

from earmark import AsyncClient
from earmark._core.values.amounts import ONE
from earmark._proxy.calls import ToolCall
from earmark._proxy.guard import Earlier, Guard
from earmark._proxy.policy import Policy, Rule

_BOTS = ("bot/1", "bot/2")
"""Apart from the other actors, whom a pause would keep from their work."""
_RULES = (Rule(tool="order", key=("id",), cost=ONE), Rule(tool="look", read_only=True))
_POLICY = Policy("shop", _RULES, "pq")


def set_up(world, em):
    em.loops.set("bot", repeats=world.dice.choice([1, 2]), polls=world.dice.choice([3, 5]))


def call_tools(agent):
    dice = agent.dice
    guard = Guard(AsyncClient(agent.process.link, dice.choice(_BOTS)), _POLICY)
    number = agent.world.operations // 100 + dice.randrange(2)
    call = ToolCall(dice.choice(["order", "order", "note", "note", "look"]), {"id": number})
    for _ in range(dice.choice([1, 1, 2, 6])):
        if answer := agent.call(guard.start, call, wait=dice.choice([0, 0.1])):
            _answer(agent, answer)


def _answer(agent, answer):
    effect, checker = answer.effect, agent.checker
    if not isinstance(answer, Earlier):
        _run(agent, answer)
    elif answer.state == "done" and effect.result is not None:
        checker.effects.check_result(effect.key, effect.result)
    if agent.sometimes(0.8):  # Or else the client's connection has broken.
        checker.tools.arrived(effect.key, effect.attempt)
        agent.call(answer.delivered)


def _run(agent, running):
    key, attempt = running.run.key, running.run.attempt
    agent.checker.effects.began(key, attempt)
    agent.work()
    if agent.sometimes(0.15):
        return agent.call(running.not_done)
    receipt = agent.provider.deliver(key, attempt)
    agent.work()
    if agent.sometimes(0.15):
        return agent.call(running.unknown, "TimeoutError")
    return agent.call(running.done, receipt)


def resume_bots(agent):
    for actor in agent.checker.tools.paused():
        agent.call(agent.operator.thaw, "*", actor=actor)


MOVES = {call_tools: 5, resume_bots: 2}
