"""What a name holds at a statement, found by going back to the statement that last changed it."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from itertools import takewhile
from typing import TYPE_CHECKING

from earmark._lint import folding
from earmark._lint.python.expressions import SIGNS, Spot
from earmark._lint.python.files import (
    DEFINITIONS,
    Definition,
    PythonFile,
    blocks_of,
    names_changed,
    names_in,
    own_changes,
    statements_in,
    targets_of,
)
from earmark._lint.python.library import operate
from earmark._lint.values import NOTHING, Value, unknown

if TYPE_CHECKING:
    from earmark._lint.python.program import Program

LOOPS = (ast.For, ast.AsyncFor, ast.While)


class Scope:
    """A module, the body of a class, or a function with its arguments."""

    def __init__(
        self,
        program: "Program",
        file: PythonFile,
        node: Definition | None = None,
        arguments: Mapping[str, Value] | None = None,
        *,
        called: bool = False,
    ) -> None:
        self.program, self.file, self.node, self.called = program, file, node, called
        self.body = node.body if node else file.body
        self._arguments = arguments or {}
        self._after: dict[tuple[ast.stmt, str], Value | None] = {}
        self._spots: dict[ast.stmt, Spot] = {}

    def at(self, statement: ast.stmt) -> Spot:
        return self._spots.setdefault(statement, Spot(self, statement))

    def is_parameter(self, name: str) -> bool:
        return name in self._arguments

    def final(self, name: str) -> Value | None:
        change = self.file.last_change(self.body, name)
        return self._changed(change, name) if change else self._arguments.get(name)

    def lookup(self, name: str, statement: ast.stmt) -> Value | None:
        value = self._before(statement, name)
        for outer in self.file.around(statement):
            if value is None and outer is not self.node and isinstance(outer, DEFINITIONS):
                is_class = isinstance(outer, ast.ClassDef)  # Its names are hidden from its methods.
                value = None if is_class else self.program.scope(self.file, outer).final(name)
        return value or (self.program.scope(self.file, None).final(name) if self.node else None)

    def reaches(self, statement: ast.stmt) -> bool | None:
        """Whether the conditions around it hold. None if the files don't decide that."""
        reached: bool | None = True
        for outer in takewhile(lambda each: each is not self.node, self.file.around(statement)):
            if isinstance(outer, ast.If):
                taken = [statement in branch for branch in self._branches(outer)]
                if not any(taken):
                    return False
                reached = reached if all(taken) else None
            statement = outer
        return reached

    def returned(self, statements: list[ast.stmt]) -> list[Value]:
        """Each value that the statements may return, up to one that they surely reach."""
        values: list[Value] = []
        with suppress(_Ended):
            self._collect_returns(statements, values)
        return values

    def _collect_returns(self, statements: list[ast.stmt], values: list[Value]) -> None:
        for statement in statements:
            if isinstance(statement, ast.Return) and statement.value:
                values.append(self.at(statement).value(statement.value))
            if isinstance(statement, ast.Return | ast.Raise):
                raise _Ended
            if not any(isinstance(each, ast.Return) for each in statements_in([statement])):
                continue
            branches, ended = list(self._branches(statement)), 0
            for branch in branches:
                try:
                    self._collect_returns(branch, values)
                except _Ended:
                    ended += 1
            if ended == len(branches):
                raise _Ended

    def _branches(self, statement: ast.stmt) -> Iterator[list[ast.stmt]]:
        """The ways through it. Nothing is taken to raise."""
        match statement:
            case ast.If(test, then, otherwise):
                truth = self.at(statement).condition(test, self.called).truth
                yield from {True: [then], False: [otherwise], None: [then, otherwise]}[truth]
            case ast.Try(body=body) | ast.With(body=body) | ast.AsyncWith(body=body):
                yield body + getattr(statement, "orelse", []) + getattr(statement, "finalbody", [])
            case _:
                yield from [*blocks_of(statement), []]

    def _before(self, statement: ast.stmt, name: str) -> Value | None:
        block, at = self.file.positions[statement]
        if change := block.last_change(name, at):
            return self._changed(change, name)
        parent = block.parent
        if parent is None or parent is self.node:
            return self._arguments.get(name)
        if name in (names_changed(parent) if isinstance(parent, LOOPS) else own_changes(parent)):
            return unknown(self.file.place(parent))
        if isinstance(parent, ast.Try) and block.statements is not parent.body:
            return self._at_the_end(parent, parent.body, name)
        return self._before(parent, name)

    def _at_the_end(self, parent: ast.stmt, branch: list[ast.stmt], name: str) -> Value | None:
        blocks = dict.fromkeys(self.file.positions[each].block for each in reversed(branch))
        change = next(filter(None, (block.last_change(name) for block in blocks)), None)
        return self._changed(change, name) if change else self._before(parent, name)

    def _changed(self, statement: ast.stmt, name: str) -> Value | None:
        if (statement, name) not in self._after:
            self._after[statement, name] = unknown(self.file.place(statement), "it is circular")
            self._after[statement, name] = self._change(statement, name)
        return self._after[statement, name]

    def _change(self, statement: ast.stmt, name: str) -> Value | None:
        spot, place = self.at(statement), self.file.place(statement)
        match statement:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                return self.program.defined(self.file, statement)
            case ast.Import() | ast.ImportFrom():
                found = self.program.imported(self.file, statement, name)
                return found or self._before(statement, name)
            case ast.Assign(value=node) | ast.AnnAssign(value=ast.expr() as node):
                target = next(each for each in targets_of(statement) if name in names_in(each))
                return self._stored(spot, target, name, spot.value(node))
            case ast.AugAssign(target, sign, node):
                sign_text = SIGNS.get(type(sign), "")
                value = operate(sign_text, spot.value(target), spot.value(node), place)
                return self._stored(spot, target, name, value)
            case ast.Expr(ast.Call(ast.Attribute(target, "update")) as call):
                tables = [spot.value(target), *map(spot.value, call.args), spot.keywords(call)]
                return self._stored(spot, target, name, folding.overlaid(tables, tables[0].place))
            case _ if blocks_of(statement) and not isinstance(statement, LOOPS):
                if name not in own_changes(statement):
                    ways = self._branches(statement)
                    return reduce(_either, (self._at_the_end(statement, w, name) for w in ways))
        return unknown(place)

    def _stored(self, spot: Spot, target: ast.expr, name: str, value: Value) -> Value:
        """What `name` holds once the value is put in the target, which may be a part of it."""
        match target:
            case ast.Name():
                return value
            case ast.Subscript(owner, key_node) if (key := spot.value(key_node)).scalar:
                table = spot.value(owner)
                changed = folding.overlaid([table, Value({key.data: value})], table.place)
                return self._stored(spot, owner, name, changed)
            case ast.Tuple(parts) | ast.List(parts) if len(parts) == len(value.items):
                at = next(at for at, part in enumerate(parts) if name in names_in(part))
                return self._stored(spot, parts[at], name, value.items[at])
        return (value if not value.known else NOTHING).blurred(self.file.place(target))


class _Ended(Exception):
    """Every way through the statements returns or raises."""


def _either(one: Value | None, other: Value | None) -> Value | None:
    return one if one is other else folding.either(one, other)
