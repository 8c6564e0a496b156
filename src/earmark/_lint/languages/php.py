"""Folds PHP expressions."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from dataclasses import field as new

from tree_sitter import Node

from earmark._lint import folding
from earmark._lint.languages.php_classes import Classes, PhpClass, PhpFile, arguments, short
from earmark._lint.languages.trees import descendants, field, parts, source
from earmark._lint.values import REST, Place, Unknown, Value, derived, unknown

_ASSIGNMENTS = ("assignment_expression", "augmented_assignment_expression")
_NUMERIC = {"intval": "int", "floatval": "float", "integer": "int", "double": "float"}
_STRICT = {"===": "==", "!==": "!="}


@dataclass
class Runtime:
    """What all the files of a program share."""

    classes: Classes
    helper: Callable[[str, list[Value], Place], Value | None]
    """Folds the framework's own functions."""
    constants: dict[tuple[PhpClass, str], Value] = new(default_factory=dict)


@dataclass
class Php:
    runtime: Runtime
    file: PhpFile
    owner: PhpClass | None = None
    """What `self` is."""
    instance: PhpClass | None = None
    """What `static` is."""
    variables: dict[str, Value] = new(default_factory=dict)

    def returned(self, block: Node | None) -> Value | None:
        """What a file or a method's body returns."""
        result: Value | None = None
        for statement in parts(block):
            self.assign(statement)
            for node in descendants(statement, "return_statement"):
                value = self.value(next(iter(parts(node)), None))
                result = folding.either(result, value) if result else value
                if node == statement:
                    return result
        return result

    def assign(self, statement: Node) -> None:
        if statement.type == "return_statement":
            return
        for node in descendants(statement, *_ASSIGNMENTS):
            target = field(node, "left")
            plain = node.parent == statement and node.type == "assignment_expression"
            if target and target.type == "variable_name" and plain:
                self.variables[source(target)] = self.value(field(node, "right"))
            elif target and (variable := next(descendants(target, "variable_name"), None)):
                self.variables[source(variable)] = unknown(self.file.place(node))

    def value(self, node: Node | None) -> Value:
        if node is None:
            return Value(None)
        place, inside = self.file.place(node), parts(node)
        match node.type:
            case "integer" | "float":
                return _number(source(node), place)
            case "boolean":
                return Value(source(node).lower() == "true", place)
            case "null":
                return Value(None, place)
            case "string_content" | "escape_sequence":
                return Value(source(node), place)
            case "string" | "encapsed_string":
                return folding.joined([self.value(each) for each in inside], place)
            case "parenthesized_expression":
                return self.value(inside[0])
            case "variable_name":
                return self.variables.get(source(node)) or unknown(place)
            case "array_creation_expression":
                return self._array(inside, place)
            case "subscript_expression" if len(inside) == 2:
                key = self.value(inside[1])
                found = self.value(inside[0]).get(key.data) if key.scalar else None
                return found or unknown(place)
            case "cast_expression":
                return _cast(source(inside[0]).strip().lower(), self.value(inside[1]), place)
            case "unary_op_expression" if source(node)[0] == "!":
                return folding.negated(self.value(inside[0]), place)
            case "unary_op_expression":
                return folding.binary(source(node)[0], Value(0), self.value(inside[0]), place)
            case "binary_expression":
                return self._binary(node, place)
            case "conditional_expression":
                condition, then = self.value(inside[0]), field(node, "body")
                if condition.unset and not then:
                    return self.value(inside[-1])
                return folding.chosen(
                    condition,
                    lambda: self.value(then) if then else condition,
                    lambda: self.value(inside[-1]),
                )
            case "class_constant_access_expression":
                return self._constant(source(inside[0]), source(inside[1]), place)
            case "member_access_expression" if source(inside[-1]) == "value":
                return self.value(inside[0])  # An enum's case is folded to its value already.
            case "function_call_expression":
                return self._call(short(source(inside[0])).lower(), node, place)
            case "scoped_call_expression":
                return self._call(f"{short(source(inside[0]))}::{source(inside[1])}", node, place)
        return unknown(place)

    def _array(self, elements: list[Node], place: Place) -> Value:
        table: dict[object, Value] = {}
        for position, element in enumerate(elements):
            *key_node, last = parts(element)
            if last.type == "variadic_unpacking":
                spread = self.value(parts(last)[0])
                table = folding.overlaid([Value(table), spread], place).table
                continue
            key = self.value(key_node[0]) if key_node else Value(position)
            table[key.data if key.scalar else REST] = (
                self.value(last) if key.scalar else key.blurred()
            )
        return Value(table, place)

    def _binary(self, node: Node, place: Place) -> Value:
        sign = source(field(node, "operator"))
        left, right = self.value(field(node, "left")), self.value(field(node, "right"))
        if sign == "??":
            return right if left.unset or left.data is None else left
        if sign == ".":
            return folding.joined([left, right], place)
        if sign in ("&&", "||"):
            return left if left.truth in (None, sign == "||") else right
        return folding.binary(_STRICT.get(sign, sign), left, right, place)

    def _constant(self, scope: str, name: str, place: Place) -> Value:
        classes, cache = self.runtime.classes, self.runtime.constants
        own = {"self": self.owner, "static": self.instance or self.owner}
        start = own[scope] if scope in own else classes.find(self.file.qualified(scope))
        for each in classes.lineage(start) if start else ():
            if node := each.constants.get(name):
                if (each, name) not in cache:
                    cache[each, name] = unknown(place, "its constant refers to itself")
                    cache[each, name] = Php(self.runtime, each.file, each).value(node)
                return cache[each, name]
        return unknown(place, "its constant is defined outside the project")

    def _call(self, name: str, node: Node, place: Place) -> Value:
        given = [self.value(each) for each in arguments(node)]
        if (function := _NUMERIC.get(name, name)) in folding.NUMERIC_FUNCTIONS and given:
            if function in ("int", "float"):
                return _cast(function, given[0], place)
            return folding.numeric(function, given, place)
        if name in ("array_merge", "array_replace"):
            return folding.overlaid(given, place)
        if name == "explode" and len(given) == 2 and given[0].text and given[1].text:
            words = given[1].text.split(given[0].text)
            return Value(dict(enumerate(map(given[1].holding, words))), place)
        return self.runtime.helper(name, given, place) or unknown(place)


def _number(text: str, place: Place) -> Value:
    digits = text.replace("_", "")
    try:
        if re.fullmatch(r"0[0-7]+", digits):
            return Value(int(digits, 8), place)
        return Value(
            float(digits) if re.fullmatch(r"[\d.eE+-]+", digits) else int(digits, 0), place
        )
    except ValueError:
        return unknown(place)


def _cast(kind: str, value: Value, place: Place) -> Value:
    kind = _NUMERIC.get(kind, kind)
    if kind in ("int", "float"):
        if isinstance(value.data, Unknown) and value.data.unset:
            return Value(0, place, value.data.why)
        if value.scalar and value.number is None:  # PHP takes the digits that a text starts with.
            digits = re.match(r"\s*\d{1,18}", value.text or "")
            return replace(value, data=int(digits[0]) if digits else int(value.data is True))
        return folding.numeric(kind, [value], place)
    if kind in ("bool", "boolean") and value.known:
        return derived(value.truth and value.data != "0", place, [value])
    return value if kind == "string" else value.blurred(place)
