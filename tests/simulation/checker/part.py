"""What the parts of the checker have in common."""


def on(*triggers):
    """Marks a method for these kinds of event, or for answers to these commands, by name."""

    def mark(method):
        method.triggers = triggers
        return method

    return mark


def kind_of(event):
    """The holds that make up a metered hold have kinds of their own here."""
    is_slice = event.kind.startswith("hold.") and event.ref.startswith("hm_")
    return event.kind.replace("hold.", "slice.") if is_slice else event.kind


class Part:
    def __init__(self, checker):
        self.checker, self.world = checker, checker.world
        self.require, self.reach = checker.require, checker.reach

    def at_the_end(self, em):
        """All faults have ended, every process has closed, and what was on disk is delivered."""
