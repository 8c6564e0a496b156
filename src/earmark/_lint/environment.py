"""The variables that a deployment would see."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from posixpath import basename, dirname, join

from earmark._lint.languages.assignments import read_assignments
from earmark._lint.project import Project, folders_above
from earmark._lint.values import Place, Unknown, Value, unknown

HINT = "only a hint"

_HINTS = (".env.example", ".env.sample", ".env.dist", ".env.template")
_NO_DEPLOYMENT = re.compile(
    r"example|sample|dist|template|test|dusk|ci\b|bak|backup|old|encrypted|vault|keys"
)
_REFERENCE = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True, eq=False)
class Environment:
    project: Project
    file: str | None
    """The .env file in force."""
    of_worker: Mapping[str, Value] = field(default_factory=dict)
    """What a service's definition sets for its worker."""

    @property
    def name(self) -> str | None:
        """`production` for .env.production."""
        if self.file is None or basename(self.file) in (".env", *_HINTS):
            return None
        return basename(self.file).removeprefix(".env.")

    def for_worker(self, variables: Mapping[str, Value]) -> "Environment":
        return replace(self, of_worker=variables) if variables else self

    def get(self, name: str, asked_at: Place, fallback: Value | None = None) -> Value:
        """Without a fallback, a variable that nothing sets is unknown."""
        given = self.of_worker.get(name)
        if given and not given.unset:
            return given.noted(name)
        if name in os.environ:
            return Value(os.environ[name], asked_at, f"{name} in the environment")
        if found := self._in_file(name, asked_at):
            return found
        if fallback:
            return fallback.noted(f"the fallback of {name}")
        why = f"{name} is set neither in the environment nor in a .env file"
        return Value(Unknown(why=why, unset=True), asked_at)

    def named_by(self, name: Value, asked_at: Place, fallback: Value | None = None) -> Value:
        """A name that is computed from another variable is never shown: it could be a secret."""
        value = self.get(name.prefix, asked_at, fallback)
        if not name.note:
            return value
        if isinstance(value.data, Unknown):
            value = value.holding(replace(value.data, why="its variable can't be resolved"))
        return replace(value, note="from a variable")

    def variables(self, asked_at: Place) -> dict[str, Value]:
        """All that its file sets."""
        names = self.project.parse(self.file, read_assignments) if self.file else None
        return {name: value for name in names or () if (value := self._in_file(name, asked_at))}

    def _in_file(self, name: str, asked_at: Place) -> Value | None:
        if self.file is None:
            return None
        variables = self.project.parse(self.file, read_assignments)
        if variables is None:
            return unknown(asked_at, f"{name} may be in {self.file}, which can't be read")
        value = variables.get(name)
        if value and (reference := _REFERENCE.search(value.text or "")):
            other = variables.get(reference[1]) if reference[0] == value.text else None
            start = value.prefix[: reference.start()]
            value = other or value.holding(Unknown(why=f"{name} uses a variable", prefix=start))
        hint = f", {HINT}" if basename(self.file) in _HINTS else ""
        return value and value.noted(f"{name}{hint}, read at {asked_at}")


def environment_of(project: Project, file: str) -> Environment:
    """By the closest .env above the file. An example stands in only where there is none."""
    folders = list(folders_above(file))
    real = [join(folder, ".env") for folder in folders]
    hints = [join(folder, name) for folder in folders for name in _HINTS]
    return Environment(project, next((each for each in real + hints if each in project), None))


def environments_of(project: Project, file: str) -> Iterator[Environment]:
    """That one, and one for each file like .env.production in the closest folder with any."""
    yield environment_of(project, file)
    others = project.named(r"\.env\.[\w.-]+")
    others = [each for each in others if not _NO_DEPLOYMENT.search(basename(each))]
    for folder in folders_above(file):
        if beside := [each for each in others if dirname(each) == folder]:
            yield from (Environment(project, each) for each in beside)
            return
