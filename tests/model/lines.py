"""What moves need to write their lines."""

ACTORS = ("a", "b", "c")
NAMES = ("p/x", "p/xy", "q/1", "p/x/y")
"""For shared state. They lie under the envelopes' paths, so the same freezes cover them."""
PREFIXES = (None, None, "p", "p/x")


class Code(str):
    """An argument that stands in a line as it is, without quotes."""

    def __repr__(self):
        return str(self)


def call(function, *arguments, **options):
    spelt = [*map(repr, arguments), *(f"{name}={value!r}" for name, value in options.items())]
    return f"{function}({', '.join(spelt)})"


def some(dice, **options):
    """Each option is (chance, value). Returns those that came up."""
    return {name: value for name, (chance, value) in options.items() if dice.random() < chance}


def recent(dice, things):
    """One of a list, most often near its end, where things are still alive."""
    return things[-1 - int(dice.expovariate(0.3)) % len(things)]
