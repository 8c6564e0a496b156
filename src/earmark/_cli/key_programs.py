"""The user's own programs that probe or revoke a key at its provider. They get it on stdin."""

import shlex
import shutil
import subprocess
from collections.abc import Callable

from earmark._cli.failures import REFUSED
from earmark._values.names import quoted
from earmark.errors import InDoubt, Invalid

_STDERR = 2


def prober(command: str | None) -> Callable[[str], bool] | None:
    if command is None:
        return None
    words = _words(command, "--probe-with")

    def probe(secret: str) -> bool:
        status = _run(words, secret)
        if status not in (0, REFUSED):  # A crash or a timeout says nothing about the key.
            # The ledger keeps only an error's class name.
            raise type(f"exit status {status}", (Exception,), {})
        return status == 0

    return probe


def revoker(command: str | None, name: str) -> Callable[[str], None] | None:
    if command is None:
        return None
    words = _words(command, "--revoke-with")

    def revoke(secret: str) -> None:
        try:
            if (status := _run(words, secret)) == 0:
                return
            why = f"ended with status {status}"
        except OSError as error:
            why = f"could not start ({error.strerror})"
        raise InDoubt(
            f"{quoted(words[0])} {why}, so the old key may still work and is kept here. New leases "
            f"get the new key. Finish with `earmark credentials retire {name} --revoke-with …`."
        )

    return revoke


def _words(command: str, option: str) -> list[str]:
    """Checked before anything changes. No message repeats more than the program's name."""
    field = option.lstrip("-").replace("-", "_")
    try:
        words = shlex.split(command)
    except ValueError:
        raise Invalid(f"The command of {option} has an unclosed quote.", field=field) from None
    if not words or shutil.which(words[0]) is None:
        program = quoted(words[0] if words else "")
        raise Invalid(f"{option} needs a program that can run, not {program}.", field=field)
    return words


def _run(words: list[str], secret: str) -> int:
    """Our stdout may be JSON, so what it prints goes to stderr."""
    return subprocess.run(words, input=secret.encode(), stdout=_STDERR, check=False).returncode
