"""Freezes."""

from earmark import Frozen
from tests.model.outcomes import Facts, refuse


def under(prefix, name, separators="/"):
    return prefix in (None, name) or name.startswith(tuple(prefix + each for each in separators))


class Freezes:
    def __init__(self, world):
        self.world = world
        self.in_force = []
        """Of (prefix, actor). None stands for all."""

    def cover(self, name, actor, separators="/"):
        return any(
            who in (None, actor) and under(prefix, name, separators)
            for prefix, who in self.in_force
        )

    def objections(self, name, actor, what, separators="/"):
        if self.cover(name, actor, separators):
            self.world.reach(f"frozen {what}")
            yield Frozen()

    def check(self, name, actor, what):
        refuse(self.objections(name, actor, what))


class FreezeCalls:
    def freeze(self, name=None, *, actor=None):
        target, in_force = _target(name, actor), self.world.freezes.in_force
        if target not in in_force:
            in_force.append(target)
        return Facts(prefix=name or "*", actor=actor)

    def thaw(self, name=None, *, actor=None):
        target, in_force = _target(name, actor), self.world.freezes.in_force
        if found := target in in_force:
            in_force.remove(target)
            self.world.reach("thaw")
        return found


def _target(name, actor):
    return None if name == "*" else name, actor
