"""Finds the programs that tests need. A test skips without its program, except in CI."""

import os
import shutil
import sys
from pathlib import Path

TOOLS = Path(__file__).parents[2] / ".tools"
_POSTGRES_HOMES = [
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
]


class Missing(Exception):
    """Says how to get the program."""


def postgres_bin():
    folders = [Path(found).resolve().parent for found in [shutil.which("initdb")] if found]
    for pattern in _POSTGRES_HOMES:
        folders += sorted(Path("/").glob(pattern), reverse=True)
    for folder in [*folders, TOOLS / "postgresql" / "bin"]:
        if shutil.which("initdb", path=folder) and shutil.which("postgres", path=folder):
            return folder
    raise Missing(
        "PostgreSQL is not installed: apt-get install postgresql, brew install postgresql, "
        "or put micromamba on the PATH and run make test again"
    )


def program(name, package):
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", str(TOOLS / package / "bin")])
    if found := shutil.which(name, path=path):
        return found
    raise Missing(f"{name} is not installed: apt-get install {package}, or your system's like")


if __name__ == "__main__":  # The Makefile asks whether it has to fetch PostgreSQL.
    try:
        postgres_bin()
    except Missing:
        sys.exit(1)
