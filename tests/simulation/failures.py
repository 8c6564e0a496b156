"""Says what broke, and how to see it again."""

from traceback import format_exception


class Violation(AssertionError):
    pass


def summary(failure):
    return str(failure) if isinstance(failure, Violation) else repr(failure)


def explained(outcome):
    failure = outcome.failure
    cause = str(failure) if isinstance(failure, Violation) else "".join(format_exception(failure))
    return f"{outcome.story}\n\n{cause}\nTo replay it: make simulate ARGS={outcome.seed}"
