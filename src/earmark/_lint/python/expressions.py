"""Folds an expression, as it stands at one statement."""

import ast
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from earmark._lint import folding
from earmark._lint.python.files import own_nodes
from earmark._lint.python.library import (
    ENVIRON,
    call_function,
    call_method,
    foreign,
    name_of,
    operate,
)
from earmark._lint.values import NOTHING, REST, Place, Value, derived, unknown

if TYPE_CHECKING:
    from earmark._lint.python.scopes import Scope

SIGNS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.BitOr: "|",
    ast.Eq: "==",
    ast.Is: "==",
    ast.NotEq: "!=",
    ast.IsNot: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}


class Defined(ABC):
    """A module, class or function of the project."""

    @abstractmethod
    def attribute(self, name: str) -> Value | None: ...

    @abstractmethod
    def call(self, given: list[Value], keywords: Value, place: Place) -> Value: ...


@dataclass
class Spot:
    scope: "Scope"
    statement: ast.stmt

    def value(self, node: ast.expr) -> Value:
        place = self.scope.file.place(node)
        match node:
            case ast.Constant(constant) if Value(constant).scalar:
                return Value(constant, place)
            case ast.Name(name) if name not in self._own_variables:
                return self.scope.lookup(name, self.statement) or foreign(name, place)
            case ast.Attribute(owner, name):
                return self._attribute(self.value(owner), name, place)
            case ast.JoinedStr(parts):
                return folding.joined([*map(self.value, parts)], place)
            case ast.FormattedValue(inner, -1, None) | ast.Await(inner) | ast.NamedExpr(_, inner):
                return self.value(inner)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return Value([*map(self.value, items)], place)
            case ast.Dict(keys, values):
                return folding.overlaid(map(self._entry, keys, values), place)
            case ast.Subscript(owner, key):
                return self._item(self.value(owner), self.value(key), place)
            case ast.UnaryOp(ast.USub(), operand):
                return folding.binary("-", Value(0), self.value(operand), place)
            case ast.UnaryOp(ast.Not()) | ast.Compare():
                return self.condition(node, self.scope.called)
            case ast.BinOp(left, sign, right):
                sign_text = SIGNS.get(type(sign), "")
                return operate(sign_text, self.value(left), self.value(right), place)
            case ast.BoolOp(sign, operands):
                return self._first_decisive(operands, isinstance(sign, ast.Or))
            case ast.IfExp(test, then, otherwise):
                condition = self.condition(test, self.scope.called or self._tests_itself(node))
                return folding.chosen(
                    condition, lambda: self.value(then), lambda: self.value(otherwise)
                )
            case ast.Call():
                return self._call(node, place)
        return unknown(place)

    def keywords(self, call: ast.Call) -> Value:
        tables = (
            Value({each.arg: self.value(each.value)}) if each.arg else self.value(each.value)
            for each in call.keywords
        )
        return folding.overlaid(tables, self.scope.file.place(call))

    def condition(self, node: ast.expr, falls_back: bool) -> Value:
        """Where the code `falls_back` to a default, a variable that nothing sets is None."""

        def operand(node: ast.expr) -> Value:
            value = self.value(node)
            return value.holding(None) if falls_back and value.unset else value

        place = self.scope.file.place(node)
        match node:
            case ast.UnaryOp(ast.Not(), inner):
                return folding.negated(self.condition(inner, falls_back), place)
            case ast.Compare(left, [ast.In() | ast.NotIn() as sign], [right]):
                found = self._contains(self.value(right), self.value(left), falls_back, place)
                return found if isinstance(sign, ast.In) else folding.negated(found, place)
            case ast.Compare(left, [sign], [right]):
                return folding.binary(SIGNS[type(sign)], operand(left), operand(right), place)
            case ast.Compare():
                return unknown(place)
        return operand(node)

    @cached_property
    def _own_variables(self) -> set[str]:
        """Those of the statement's comprehensions and lambdas."""
        names: set[str] = set()
        for node in own_nodes(self.statement):
            if isinstance(node, ast.comprehension):
                names |= {each.id for each in ast.walk(node.target) if isinstance(each, ast.Name)}
            elif isinstance(node, ast.Lambda):
                names |= {each.arg for each in node.args.args}
        return names

    def _tests_itself(self, choice: ast.IfExp) -> bool:
        """As in `int(text) if text else 60`."""
        tested = {each.id for each in ast.walk(choice.test) if isinstance(each, ast.Name)}
        used = (each for part in (choice.body, choice.orelse) for each in ast.walk(part))
        return any(isinstance(each, ast.Name) and each.id in tested for each in used)

    def _contains(self, whole: Value, part: Value, falls_back: bool, place: Place) -> Value:
        if name_of(whole) == ENVIRON and part.text:
            value = self.scope.program.environment.named_by(part, place)
            return value.holding(not value.unset) if falls_back or value.known else value
        if part.scalar and whole.items and all(each.scalar for each in whole.items):
            return derived(part.data in [each.data for each in whole.items], place, [part])
        return folding.unresolved([part, whole], place)

    def _first_decisive(self, operands: list[ast.expr], decisive: bool) -> Value:
        unset = None
        for operand in operands:
            value = self.value(operand)
            if decisive and value.unset:
                unset = unset or value
            elif value.truth in (None, decisive):
                return value
        return unset if unset and not value.number else value

    def _entry(self, key_node: ast.expr | None, node: ast.expr) -> Value:
        if key_node is None:
            return self.value(node)
        key = self.value(key_node)
        return Value({key.data: self.value(node)} if key.scalar else {REST: key.blurred()})

    def _attribute(self, owner: Value, name: str, place: Place) -> Value:
        if isinstance(owner.data, Defined):
            return owner.data.attribute(name) or unknown(place)
        if name_of(owner):
            return self.scope.program.outside(f"{name_of(owner)}.{name}", place)
        return owner if name == "value" and owner.scalar else owner.blurred(place)  # An enum's.

    def _item(self, owner: Value, key: Value, place: Place) -> Value:
        if name_of(owner) == ENVIRON and key.text:
            return self.scope.program.environment.named_by(key, place)
        if owner.items and isinstance(key.data, int) and 0 <= key.data < len(owner.items):
            return owner.items[key.data]
        return (owner.get(key.data) if key.scalar else None) or unknown(place)

    def _call(self, node: ast.Call, place: Place) -> Value:
        given, keywords = [*map(self.value, node.args)], self.keywords(node)
        if isinstance(node.func, ast.Attribute):
            owner = self.value(node.func.value)
            if result := call_method(owner, node.func.attr, given, keywords, place):
                return result
            function = self._attribute(owner, node.func.attr, place)
        else:
            function = self.value(node.func)
        if any(isinstance(each, ast.Starred) for each in node.args):
            return unknown(place)
        if isinstance(function.data, Defined):
            return function.data.call(given, keywords, place)
        if name_of(function) == "getattr" and given[1:] and given[1].text:
            value = self._attribute(given[0], given[1].text, place)
            return [*given, NOTHING][2] if value.unset and given[2:] else value
        if name := name_of(function):
            return call_function(name, given, keywords, place, self.scope.program.environment)
        return function.blurred(place)
