"""Queued classes: jobs, mail, notifications and listeners."""

from collections.abc import Iterator
from functools import cached_property

from tree_sitter import Node

from earmark._lint.folding import either
from earmark._lint.languages.php import Php, Runtime
from earmark._lint.languages.php_classes import Classes, PhpClass, arguments, short
from earmark._lint.languages.trees import descendants, field, parts, source
from earmark._lint.project import Project
from earmark._lint.values import Value, unknown

_MARKS = r"ShouldQueue|Queueable|\$timeout|->timeout\b|Timeout\(|namespace [\w\\]*Jobs"
_PARENT = r"extends\s+(?:\w*\\)*(\w+)"
_SETTERS = {"connection": "onConnection", "queue": "onQueue"}
_GETTERS = {"connection": "viaConnection", "queue": "viaQueue", "tries": "tries"}
_CHANGES = ("assignment_expression", "augmented_assignment_expression", "member_call_expression")


def queued_classes(project: Project, classes: Classes, files: list[str]) -> list[PhpClass]:
    found: list[PhpClass] = []
    batch = {*project.mentioning(_MARKS, files), *(each for each in files if "Jobs/" in each)}
    while batch:
        loaded = filter(None, map(classes.load, sorted(batch)))
        declared = [each for file in loaded for each in file.classes]
        found += [each for each in declared if _is_queued(classes, each)]
        # A subclass need not mention anything but its parent.
        parents = {short(each.name) for each in found}
        files = [file for file in files if file not in batch]
        batch = {file for file in files if parents & project.captured(_PARENT, file)}
    return [each for each in found if each.concrete]


def _is_queued(classes: Classes, start: PhpClass) -> bool:
    lineage = list(classes.lineage(start))
    names = {short(name) for each in lineage for name in each.supertypes}
    if "Mailable" in names or any(name.startswith("ShouldQueue") for name in names):
        return True
    looks_like_one = "Jobs/" in start.file.name or "InteractsWithQueue" in names
    return looks_like_one and _has_foreign_parent(classes, lineage)


def _has_foreign_parent(classes: Classes, lineage: list[PhpClass]) -> bool:
    parents = (name for each in lineage for name in each.parents)
    return any(
        "\\" in name and not name.startswith("Illuminate\\") and not classes.find(name)
        for name in parents
    )


class Job:
    """A queued class, under one environment."""

    def __init__(self, declared: PhpClass, runtime: Runtime) -> None:
        self.name, self.place = declared.name, declared.file.place(declared.node)
        self._declared, self._runtime = declared, runtime
        self._lineage = list(runtime.classes.lineage(declared))

    @cached_property
    def timeout(self) -> Value | None:
        value = self.setting("timeout")
        if value is None and _has_foreign_parent(self._runtime.classes, self._lineage):
            return unknown(self.place, "its parent class is outside the project")
        return value

    @cached_property
    def retries_until_a_deadline(self) -> bool:
        return any("retryUntil" in each.methods | each.properties for each in self._lineage)

    @cached_property
    def holds_a_lock(self) -> bool:
        methods = (each.methods.get("middleware") for each in self._lineage)
        method = next(filter(None, methods), None)
        return bool(method and "WithoutOverlapping" in map(source, descendants(method, "name")))

    def setting(self, name: str) -> Value | None:
        """None if the class leaves it to the worker."""
        value = self._constructed(name, self._lineage, self._declared_value(name))
        for each in self._lineage:
            if method := each.methods.get(_GETTERS.get(name, "")):
                value = self._php(each).returned(field(method, "body"))
                break
        return None if value is None or value.data is None else value

    def _declared_value(self, name: str) -> Value | None:
        for each in self._lineage:
            if node := each.attributes.get(name.capitalize()):
                return self._php(each).value(node)
            if name in each.properties:
                return self._php(each).value(each.properties[name])
        return None

    def _constructed(self, name: str, lineage: list[PhpClass], value: Value | None) -> Value | None:
        at = next((at for at, each in enumerate(lineage) if "__construct" in each.methods), None)
        if at is None:
            return value
        php, constructor = self._php(lineage[at]), lineage[at].methods["__construct"]
        for parameter in parts(field(constructor, "parameters")):
            variable, default = source(field(parameter, "name")), field(parameter, "default_value")
            passed = unknown(php.file.place(parameter), "it is passed to the constructor")
            php.variables[variable] = passed
            if default and default.type != "null":
                php.variables[variable] = php.value(default).noted("unless the caller passes one")
            if parameter.type == "property_promotion_parameter" and variable == f"${name}":
                value = php.variables[variable]
        for statement in parts(field(constructor, "body")):
            if source(statement).startswith("parent::__construct"):
                value = self._constructed(name, lineage[at + 1 :], value)
            for changed in _changes(php, statement, name):
                certain = statement.type == "expression_statement"
                value = changed if certain else either(changed, value)
            php.assign(statement)
        return value

    def _php(self, owner: PhpClass) -> Php:
        return Php(self._runtime, owner.file, owner, self._declared)


def _changes(php: Php, statement: Node, name: str) -> Iterator[Value]:
    text = source(statement)
    if "$this" not in text or name.lower() not in text.lower():
        return
    for node in descendants(statement, *_CHANGES):
        if source(field(node, "left")) == f"$this->{name}":
            value = php.value(field(node, "right"))
            yield value if node.type == "assignment_expression" else value.blurred()
        elif source(field(node, "name")) == _SETTERS.get(name) and source(node).startswith("$this"):
            yield from map(php.value, arguments(node))
