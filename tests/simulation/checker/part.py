"""What the parts of the checker have in common."""


def on(*triggers):
    """Marks a method for these kinds of event, or for answers to these commands, by name."""

    def mark(method):
        method.triggers = triggers
        return method

    return mark


class Part:
    def __init__(self, checker):
        self.checker, self.world = checker, checker.world
        self.require, self.reach = checker.require, checker.reach

    def at_the_end(self, em):
        """All faults have ended, every process has closed, and what was on disk is delivered."""
