"""What the model expects of a call, and whether the ledger's answer agrees."""

from itertools import chain
from types import SimpleNamespace

from earmark import EarmarkError

ANYTHING = object()


class Facts(SimpleNamespace):
    """The attributes that a result must have. It may have others."""


class Id:
    """Stands for an id of the ledger's choosing: always the same one, and nothing else's."""


class Near(float):
    """A figure that the ledger may round to a microsecond, or to as little of a token."""


class AnyOrder(list):
    """Of things whose order is not promised."""


class AnyRefusal(EarmarkError):
    """The documentation doesn't say which of several reasons is given."""

    reasons: list


def refuse(*objections):
    """Raises if any of these iterables has an error in it."""
    if reasons := list(chain(*objections)):
        raise reasons[0] if len(reasons) == 1 else AnyRefusal(reasons=reasons)


class Mismatch(AssertionError):
    pass


class Comparison:
    def __init__(self):
        self._real_ids = {}

    def check(self, expected, real, where="the outcome"):
        if hasattr(expected, "facts"):
            expected = expected.facts()
        if isinstance(expected, AnyRefusal):
            agrees = any(self._agree(reason, real) for reason in expected.reasons)
            _require(agrees, expected.reasons, real, where)
        elif isinstance(expected, Exception) or isinstance(real, Exception):
            _require(type(real) is type(expected), expected, real, where)
            self.check(Facts(**vars(expected)), Facts(**vars(real)), type(real).__name__)
        elif isinstance(expected, Facts):
            for name, value in vars(expected).items():
                self.check(value, getattr(real, name), f"{where}.{name}")
        elif isinstance(expected, AnyOrder):
            found = all(any(self._agree(each, other) for other in real) for each in expected)
            _require(found and len(real) == len(expected), expected, real, where)
        elif isinstance(expected, Near):
            _require(abs(float(real) - expected) < 1e-5, expected, real, where)
        elif isinstance(expected, list):
            _require(len(real) == len(expected), expected, real, where)
            for index, pair in enumerate(zip(expected, real, strict=True)):
                self.check(*pair, f"{where}[{index}]")
        elif isinstance(expected, Id):
            if real not in self._real_ids.values():
                self._real_ids.setdefault(expected, real)
            known = self._real_ids.get(expected, "a new id")
            _require(real == known, known, real, where)
        elif expected is not ANYTHING:
            _require(real == expected, expected, real, where)

    def _agree(self, expected, real):
        try:
            self.check(expected, real)
        except Mismatch:
            return False
        return True


def _require(agrees, expected, real, where):
    if not agrees:
        raise Mismatch(f"For {where} the model has {expected!r}, but the ledger has {real!r}.")
