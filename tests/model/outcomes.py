"""What the model expects of a call, and whether the ledger's answer agrees."""

from types import SimpleNamespace

ANYTHING = object()


class Facts(SimpleNamespace):
    """The attributes that a result must have. It may have others."""


class Id:
    """Stands for an id of the ledger's choosing: always the same one, and nothing else's."""


class Mismatch(AssertionError):
    pass


class Comparison:
    def __init__(self):
        self._real_ids = {}

    def check(self, expected, real, where="the outcome"):
        if hasattr(expected, "facts"):
            expected = expected.facts()
        if isinstance(expected, Exception) or isinstance(real, Exception):
            _require(type(real) is type(expected), expected, real, where)
            self.check(Facts(**vars(expected)), Facts(**vars(real)), type(real).__name__)
        elif isinstance(expected, Facts):
            for name, value in vars(expected).items():
                self.check(value, getattr(real, name), f"{where}.{name}")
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


def _require(agrees, expected, real, where):
    if not agrees:
        raise Mismatch(f"For {where} the model has {expected!r}, but the ledger has {real!r}.")
