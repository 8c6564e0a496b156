"""The classes of a PHP file, and how one inherits from another."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from posixpath import basename

import tree_sitter_php
from tree_sitter import Language, Node

from earmark._lint.languages import trees
from earmark._lint.languages.trees import line_of, parse_tree, parts, parts_of_type, source
from earmark._lint.project import Project
from earmark._lint.values import Place

_GRAMMAR = Language(tree_sitter_php.language_php())
_CLASSES = ("class_declaration", "trait_declaration", "interface_declaration", "enum_declaration")
_COMMA_ENDING_IMPORTS = re.compile(r"(\buse\s+[\w\\]+\s*\{[\w\\\s,]*),(?=\s*\})")
NAMES = ("name", "qualified_name")


@dataclass(eq=False)
class PhpFile:
    name: str
    root: Node
    namespace: str = ""
    imports: dict[str, str] = field(default_factory=dict)
    classes: list["PhpClass"] = field(default_factory=list)

    def place(self, node: Node) -> Place:
        return Place(self.name, line_of(node))

    def qualified(self, name: str) -> str:
        first, separator, rest = name.partition("\\")
        if not first:
            return rest
        if first in self.imports:
            return self.imports[first] + separator + rest
        return f"{self.namespace}\\{name}".lstrip("\\")


@dataclass(eq=False)
class PhpClass:
    file: PhpFile
    node: Node
    name: str

    @property
    def concrete(self) -> bool:
        is_abstract = parts_of_type(self.node, "abstract_modifier")
        return self.node.type == "class_declaration" and not is_abstract

    @cached_property
    def parents(self) -> list[str]:
        return self._names_in(parts_of_type(self.node, "base_clause"))

    @cached_property
    def supertypes(self) -> list[str]:
        """In the order in which PHP looks for a member."""
        interfaces = self._names_in(parts_of_type(self.node, "class_interface_clause"))
        return self._names_in(self.members("use_declaration")) + self.parents + interfaces

    def members(self, *types: str) -> list[Node]:
        return parts_of_type(trees.field(self.node, "body"), *types)

    @cached_property
    def methods(self) -> dict[str, Node]:
        declared = self.members("method_declaration")
        return {source(trees.field(each, "name")): each for each in declared}

    @cached_property
    def properties(self) -> dict[str, Node | None]:
        """Each with its default."""
        return {
            source(trees.field(each, "name"))[1:]: trees.field(each, "default_value")
            for declaration in self.members("property_declaration")
            for each in parts_of_type(declaration, "property_element")
        }

    @cached_property
    def constants(self) -> dict[str, Node]:
        elements = self.members("enum_case")
        for declaration in self.members("const_declaration"):
            elements += parts_of_type(declaration, "const_element")
        return {source(parts_of_type(each, "name")[0]): parts(each)[-1] for each in elements}

    @cached_property
    def attributes(self) -> dict[str, Node]:
        """Each with its first argument."""
        listed = trees.field(self.node, "attributes")
        return {
            short(self.file.qualified(source(parts(each)[0]))): given[0]
            for each in (trees.descendants(listed, "attribute") if listed else ())
            if (given := arguments(each))
        }

    def _names_in(self, clauses: list[Node]) -> list[str]:
        names = (name for clause in clauses for name in parts_of_type(clause, *NAMES))
        return [self.file.qualified(source(name)) for name in names]


class Classes:
    """Finds a class as an autoloader would, by the name of its file."""

    def __init__(self, project: Project, files: list[str]) -> None:
        self._project = project
        self._files: dict[str, list[str]] = {}
        for file in files:
            self._files.setdefault(basename(file).removesuffix(".php"), []).append(file)
        self._loaded: dict[str, PhpClass] = {}

    def load(self, file: str) -> PhpFile | None:
        parsed = self._project.parse(file, read_php)
        self._loaded |= {each.name: each for each in parsed.classes} if parsed else {}
        return parsed

    def find(self, name: str) -> PhpClass | None:
        if name not in self._loaded:
            for file in self._files.get(short(name), []):
                self.load(file)
        return self._loaded.get(name)

    def lineage(self, start: PhpClass) -> Iterator[PhpClass]:
        """The class, then the traits, parents and interfaces that are in the project."""
        seen, waiting = set(), [start]
        while waiting:
            if (current := waiting.pop()) not in seen:
                seen.add(current)
                yield current
                waiting.extend(filter(None, map(self.find, reversed(current.supertypes))))


def read_php(text: str, file: str) -> PhpFile:
    text = _COMMA_ENDING_IMPORTS.sub(r"\1", text)  # PHP allows it, but the grammar doesn't.
    parsed = PhpFile(file, parse_tree(_GRAMMAR, "PHP", text))
    _declare(parsed, parsed.root)
    return parsed


def short(name: str) -> str:
    return name.rpartition("\\")[2]


def arguments(call: Node) -> list[Node]:
    given = parts_of_type(next(iter(parts_of_type(call, "arguments")), None), "argument")
    return [parts(each)[-1] for each in given]


def _declare(file: PhpFile, block: Node) -> None:
    for node in parts(block):
        if node.type == "namespace_definition":
            file.namespace = source(trees.field(node, "name"))
            if body := trees.field(node, "body"):
                _declare(file, body)
        elif node.type == "namespace_use_declaration":
            group = "".join(map(source, parts_of_type(node, "namespace_name")))
            for clause in trees.descendants(node, "namespace_use_clause"):
                name = f"{group}\\{source(parts(clause)[0])}".lstrip("\\")
                file.imports[source(trees.field(clause, "alias")) or short(name)] = name
        elif node.type in _CLASSES:
            name = f"{file.namespace}\\{source(trees.field(node, 'name'))}".lstrip("\\")
            file.classes.append(PhpClass(file, node, name))
