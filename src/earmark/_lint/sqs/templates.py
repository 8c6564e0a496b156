"""A CloudFormation template, and its intrinsic functions."""

import re
from collections.abc import Callable
from typing import NamedTuple

from earmark._lint import folding
from earmark._lint.values import NOTHING, Place, Value, text_of, unknown

_PLACEHOLDER = re.compile(r"\$\{([^}]*)\}")


class Resource(NamedTuple):
    """What `Ref` and `GetAtt` come to."""

    name: str


class Template:
    def __init__(
        self, file: str, document: Value, expand: Callable[[Value], Value] = lambda value: value
    ) -> None:
        """`expand` fills in the variables of a tool that wraps CloudFormation."""
        self._start, self._document, self._expand = Place(file, 1), document, expand
        self._folded: dict[int, tuple[Value, Value]] = {}
        self.resources = (self.at(document, "Resources") or NOTHING).entries

    def at(self, value: Value | None, *path: str) -> Value | None:
        for key in path:
            value = value and self.fold(value).get(key)
        value = value and self.fold(value)
        return None if value is None or value.data is None else value

    def setting(self, name: str, *path: str) -> Value | None:
        return self.at(self.resources.get(name), "Properties", *path)

    def kind(self, name: str) -> str | None:
        return text_of(self.at(self.resources.get(name), "Type"))

    def place(self, name: str) -> Place | None:
        return self.resources[name].place

    def target(self, reference: Value | None, name_key: str) -> str | None:
        """The resource that a reference, an ARN or a name leads to."""
        if reference and isinstance(reference.data, Resource):
            return reference.data.name
        wanted = (text_of(reference) or "").rpartition(":")[2]
        named = (name for name in self.resources if text_of(self.setting(name, name_key)) == wanted)
        return next(named, None)

    def fold(self, value: Value) -> Value:
        if id(value) not in self._folded:  # The value is kept, so that its id stays its own.
            self._folded[id(value)] = value, unknown(value.place, "it refers to itself")
            self._folded[id(value)] = value, self._fold(self._expand(value))
        return self._folded[id(value)][1]

    def _fold(self, value: Value) -> Value:
        place = value.place or self._start
        if value.prefix.startswith("{{resolve:"):
            return unknown(place, "it is looked up when the stack is deployed")
        if len(value.entries) != 1:
            return value
        [(function, argument)] = value.entries.items()
        if function not in ("Ref", "Condition") and not function.startswith("Fn::"):
            return value
        argument = self.fold(argument)
        given = [self.fold(each) for each in argument.items or [argument]]
        match function.removeprefix("Fn::"), given:
            case (("Ref" | "GetAtt"), [first, *_]) if first.text:
                return self._named(first.text, place)
            case "Sub", [first, *variables] if first.text:
                return self._substituted(first.text, next(iter(variables), NOTHING), place)
            case "Join", [separator, listed] if separator.scalar:
                parts = [each for item in listed.items for each in (separator, self.fold(item))]
                return _joined(parts[1:], place)
            case "FindInMap", [*keys] if all(each.scalar for each in keys[:3]):
                path = (str(each.data) for each in keys[:3])
                found = self.at(self._document, "Mappings", *path)
                return found.noted(keys[1].note) if found and keys[1:] else unknown(place)
            case "If", [name, then, otherwise]:
                return folding.chosen(self._condition(name), lambda: then, lambda: otherwise)
            case "Condition", [name]:
                return self._condition(name)
            case "Equals", [left, right] if left.scalar and right.scalar:
                same = str(left.data).lower() == str(right.data).lower()
                return Value(same, place, left.note or right.note)
            case "Not", [condition]:
                return folding.negated(condition, place)
            case (("And" | "Or") as kind, _) if all(each.known for each in given):
                return Value((all if kind == "And" else any)(each.data for each in given), place)
        return folding.unresolved(given, place)

    def _condition(self, name: Value) -> Value:
        return self.at(self._document, "Conditions", name.text or "") or name.blurred()

    def _named(self, reference: str, place: Place) -> Value:
        name = reference.partition(".")[0]
        if name in self.resources:
            return Value(Resource(name), place)
        if name == "AWS::NoValue":
            return Value(None, place)
        parameter = self.at(self._document, "Parameters", name)
        default = self.at(parameter, "Default")
        if default and "SSM" not in (text_of(self.at(parameter, "Type")) or ""):
            return default.noted(f"the default of the parameter {name}")
        return unknown(place, "it is given when the stack is deployed")

    def _substituted(self, text: str, variables: Value, place: Place) -> Value:
        parts = [
            (self.at(variables, piece) or self._named(piece, place)) if at % 2 else Value(piece)
            for at, piece in enumerate(_PLACEHOLDER.split(text))
            if piece
        ]
        return parts[0] if len(parts) == 1 else _joined(parts, place)


def _joined(parts: list[Value], place: Place) -> Value:
    """An ARN that is built around a resource stands for that resource."""
    resources = (each for each in parts if isinstance(each.data, Resource))
    if resource := next(resources, None):
        return resource
    if parts and parts[0].prefix.startswith("arn:"):  # Its region and account don't matter.
        parts = [each if each.known else Value("?") for each in parts]
    return folding.joined(parts, place)
