"""The project's own modules, classes and functions, as values."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING

from earmark._lint import folding
from earmark._lint.python.expressions import Defined
from earmark._lint.python.files import PythonFile, last_name
from earmark._lint.python.library import name_of
from earmark._lint.python.scopes import Scope
from earmark._lint.values import REST, Place, Value, unknown

if TYPE_CHECKING:
    from earmark._lint.python.program import Program


@dataclass(frozen=True)
class Module(Defined):
    program: "Program"
    path: str
    """Without `.py`. It may be a folder."""

    def attribute(self, name: str) -> Value | None:
        file = self.program.modules.file_of(self.path)
        parsed = file and self.program.modules.load(file)
        if file and not parsed:
            return unknown(Place(file, 1), f"{file} can't be read")
        value = self.program.scope(parsed, None).final(name) if parsed else None
        inner = f"{self.path}/{name}".lstrip("/")
        # A package's `from . import name` asks the package for the name that it is binding.
        if (value is None or not value.known) and inner in self.program.modules:
            return value if value and name_of(value) else Value(Module(self.program, inner))
        return value

    def call(self, given: list[Value], keywords: Value, place: Place) -> Value:
        return unknown(place)


@dataclass(frozen=True)
class Class(Defined):
    """It also stands for an instance that was made without arguments."""

    program: "Program"
    file: PythonFile
    node: ast.ClassDef

    @cached_property
    def lineage(self) -> list["Class"]:
        """Itself first. A shared parent comes after all its children, as in Python."""
        return list(reversed(dict.fromkeys(reversed(list(self._ancestry(set()))))))

    @cached_property
    def foreign_bases(self) -> list[str]:
        return [name for each in self.lineage for base in each.bases if (name := name_of(base))]

    @cached_property
    def bases(self) -> list[Value]:
        return [*map(self.program.spot(self.file, self.node).value, self.node.bases)]

    def attribute(self, name: str) -> Value | None:
        scopes = (self.program.scope(each.file, each.node) for each in self.lineage)
        value = next(filter(None, (scope.final(name) for scope in scopes)), None)
        place = self.file.place(self.node)
        if value and isinstance(value.data, Function):
            method = Function(self.program, value.data.file, value.data.node, Value(self, place))
            is_property = any("property" in last_name(each) for each in method.node.decorator_list)
            return method.call([], Value({}), place) if is_property else value.holding(method)
        if value and any(each.endswith(".BaseSettings") for each in self.foreign_bases):
            return self.program.environment.get(name.upper(), place, value)  # Pydantic's.
        return value

    def call(self, given: list[Value], keywords: Value, place: Place) -> Value:
        return unknown(place) if given or keywords.table else Value(self, place)

    def _ancestry(self, seen: set["Class"]) -> Iterator["Class"]:
        yield self
        if self not in seen:
            seen.add(self)
            for base in self.bases:
                if isinstance(base.data, Class):
                    yield from base.data._ancestry(seen)


@dataclass(frozen=True)
class Function(Defined):
    program: "Program"
    file: PythonFile
    node: ast.FunctionDef | ast.AsyncFunctionDef
    owner: Value | None = None

    def attribute(self, name: str) -> Value | None:
        return None

    def call(self, given: list[Value], keywords: Value, place: Place) -> Value:
        if self.owner and "staticmethod" not in map(last_name, self.node.decorator_list):
            given = [self.owner, *given]
        with self.program.calling() as allowed:
            if not allowed or REST in keywords.table:
                return unknown(place)
            arguments = self.parameters() | self._defaults() | keywords.entries
            signature = self.node.args
            names = (each.arg for each in signature.posonlyargs + signature.args)
            arguments |= zip(names, given, strict=False)
            scope = Scope(self.program, self.file, self.node, arguments, called=True)
            values = scope.returned(self.node.body)
            value = reduce(folding.either, values) if values else unknown(place)
            return replace(value, place=place) if value.unset else value

    def parameters(self) -> dict[str, Value]:
        passed = unknown(self.file.place(self.node), "it is passed to the function")
        return {each.arg: passed for each in ast.walk(self.node.args) if isinstance(each, ast.arg)}

    def _defaults(self) -> dict[str, Value]:
        signature, spot = self.node.args, self.program.spot(self.file, self.node)
        positional = signature.posonlyargs + signature.args
        pairs = [
            *zip(reversed(positional), reversed(signature.defaults), strict=False),
            *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
        ]
        return {parameter.arg: spot.value(node) for parameter, node in pairs if node}
