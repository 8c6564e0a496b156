"""The project's Python, under one environment and one choice of Django settings."""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from earmark._lint.environment import Environment
from earmark._lint.python.definitions import Class, Function, Module
from earmark._lint.python.expressions import Defined, Spot
from earmark._lint.python.files import ANY_NAME, DEFINITIONS, Definition, PythonFile
from earmark._lint.python.library import foreign
from earmark._lint.python.modules import Modules
from earmark._lint.python.scopes import Scope
from earmark._lint.values import Place, Unknown, Value, unknown

DJANGO_SETTINGS = "django.conf.settings"

_MAX_CALLS, _MAX_CALL_DEPTH = 100, 6
_LIKE_SETTINGS = re.compile(r"(settings|conf|config)(\.(base|common|defaults?|prod\w*))?$")


class Holder(NamedTuple):
    """A module of settings, or a class of them."""

    file: PythonFile
    node: ast.ClassDef | None = None

    @property
    def place(self) -> Place:
        return self.file.place(self.node) if self.node else Place(self.file.name, 1)


class Program:
    def __init__(
        self, modules: Modules, environment: Environment, settings: Holder | None = None
    ) -> None:
        self.modules, self.environment, self.settings = modules, environment, settings
        self._scopes: dict[tuple[PythonFile, Definition | None], Scope] = {}
        self._defined: dict[Definition, Value] = {}
        self._calls = self._depth = 0

    def spot(self, file: PythonFile, statement: ast.stmt) -> Spot:
        owners = (each for each in file.around(statement) if isinstance(each, DEFINITIONS))
        return self.scope(file, next(owners, None)).at(statement)

    def scope(self, file: PythonFile, node: Definition | None) -> Scope:
        """A function's is that of any call."""
        if (file, node) not in self._scopes:
            arguments = {}
            if node and not isinstance(node, ast.ClassDef):
                arguments = Function(self, file, node).parameters()
                owner = next(file.around(node), None)
                if isinstance(owner, ast.ClassDef) and "self" in arguments:
                    arguments["self"] = self.defined(file, owner)
            self._scopes[file, node] = Scope(self, file, node, arguments)
        return self._scopes[file, node]

    def defined(self, file: PythonFile, node: Definition) -> Value:
        if node not in self._defined:
            data = (
                Class(self, file, node)
                if isinstance(node, ast.ClassDef)
                else Function(self, file, node)
            )
            self._defined[node] = Value(data, file.place(node))
        return self._defined[node]

    def holder(self, holder: Holder) -> Value:
        if holder.node:
            return self.defined(holder.file, holder.node)
        path = holder.file.name.removesuffix(".py").removesuffix("/__init__")
        return Value(Module(self, path), holder.place)

    def imported(
        self, file: PythonFile, statement: ast.Import | ast.ImportFrom, name: str
    ) -> Value | None:
        """None if a star import doesn't bring the name."""
        place = file.place(statement)
        aliases = {each.asname or each.name.partition(".")[0]: each for each in statement.names}
        if isinstance(statement, ast.Import):
            return self.dotted(aliases[name].name if aliases[name].asname else name, place)
        path = self.modules.named_by(statement, file.name)
        if ANY_NAME not in aliases:
            if path is None:
                return self.outside(f"{statement.module}.{aliases[name].name}", place)
            return Module(self, path).attribute(aliases[name].name) or unknown(place)
        if path is not None:
            return Module(self, path).attribute(name)
        optional = any(
            isinstance(each, ast.Try | ast.If | ast.With) for each in file.around(statement)
        )
        hides = statement.level or _LIKE_SETTINGS.search(statement.module or "")
        if hides and name.isupper() and not optional:
            return unknown(place, "it may come from a module outside the project")
        return None

    def dotted(self, name: str, place: Place) -> Value:
        """What a name such as `proj.settings:Production` leads to."""
        words = re.split("[.:]", name)
        for end in range(len(words), 0, -1):
            if (path := self.modules.find(".".join(words[:end]), place.file)) is not None:
                file = self.modules.file_of(path)
                value = Value(Module(self, path), Place(file, 1) if file else place)
                for word in words[end:]:
                    found = value.data.attribute(word) if isinstance(value.data, Defined) else None
                    value = found or unknown(place)
                return value
        return self.outside(".".join(words), place)

    def outside(self, name: str, place: Place) -> Value:
        owner, _, attribute = name.rpartition(".")
        if owner != DJANGO_SETTINGS:
            return foreign(name, place)
        holder = self.holder(self.settings).data if self.settings else None
        if not isinstance(holder, Defined):
            return unknown(place, "Django's settings can't be found")
        missing = Unknown(why="the settings don't have it", unset=True)
        return holder.attribute(attribute) or Value(missing, place)

    @contextmanager
    def calling(self) -> Iterator[bool]:
        """Whether a call may be followed. This bounds recursion and fan-out."""
        self._calls = self._calls + 1 if self._depth else 0
        self._depth += 1
        try:
            yield self._calls < _MAX_CALLS and self._depth <= _MAX_CALL_DEPTH
        finally:
            self._depth -= 1
