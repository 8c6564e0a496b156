"""Finds the Celery applications, and the statements that configure each."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from earmark._lint.project import nearest
from earmark._lint.python.definitions import Class
from earmark._lint.python.files import PythonFile, last_name, targets_of
from earmark._lint.python.library import name_of
from earmark._lint.python.program import Program
from earmark._lint.values import Place, Value

LOADERS = ("config_from_object", "config_from_envvar", "add_defaults")

_MARKS = r"Celery\(|\.conf\b|config_from_|add_defaults"


N = TypeVar("N", bound=ast.expr, covariant=True)


class Site(NamedTuple, Generic[N]):
    file: PythonFile
    statement: ast.stmt
    node: N

    @property
    def place(self) -> Place:
        return self.file.place(self.node)


Call: TypeAlias = Site[ast.Call]
Change: TypeAlias = Site[ast.expr]
"""A call, or the target of an assignment."""


@dataclass(eq=False)
class App:
    file: str
    created: Call | None = None
    """None if only its settings are in the project."""
    subclassed: bool = False
    changes: list[Change] = field(default_factory=list)


def find_apps(program: Program) -> list[App]:
    apps: list[App] = []
    changes: list[tuple[Change, ast.expr]] = []
    for file in program.modules.mentioning(_MARKS):
        with program.modules.project.reading(file.name):
            apps += _created_in(program, file)
            changes += _changes_in(file)
    for site, receiver in sorted(changes, key=lambda each: each[0].place):
        with program.modules.project.reading(site.file.name):
            value = program.spot(site.file, site.statement).value(receiver)
            named = "celery" in f"{name_of(value)} {site.file.name} {last_name(receiver)}".lower()
            if named or any(_is_it(app, value) or app.file == site.file.name for app in apps):
                for app in apps_of(value, site.file.name, apps):
                    app.changes.append(site)
    # An app changes its own settings before any module that imports it can.
    for app in apps:
        app.changes.sort(key=lambda site: site.file.name != app.file)
    return apps


def apps_of(value: Value, file: str, apps: list[App]) -> list[App]:
    """The one that the value is, or else those closest to the file."""
    exact = [app for app in apps if _is_it(app, value)]
    return exact or nearest(file, apps, lambda app: app.file)


def _is_it(app: App, value: Value) -> bool:
    return app.created is not None and app.created.place == value.place


def _created_in(program: Program, file: PythonFile) -> Iterator[App]:
    for call, statement in file.calls:
        if last_name(call.func).endswith("Celery"):
            kind = program.spot(file, statement).value(call.func)
            names = kind.data.foreign_bases if isinstance(kind.data, Class) else [name_of(kind)]
            if any(each.endswith("Celery") for each in names):
                plain = name_of(kind).startswith("celery.")
                yield App(file.name, Site(file, statement, call), subclassed=not plain)


def _changes_in(file: PythonFile) -> Iterator[tuple[Change, ast.expr]]:
    for call, statement in file.calls:
        match call.func:
            case ast.Attribute(app, name) if name in LOADERS:
                yield Site(file, statement, call), app
            case ast.Attribute(target, "update") if owner := _owner_of_conf(target):
                yield Site(file, statement, call), owner
    for statement in file.positions:
        if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
            for target in targets_of(statement):
                if owner := _owner_of_conf(target):
                    yield Site(file, statement, target), owner


def _owner_of_conf(node: ast.expr) -> ast.expr | None:
    """`app` for `app.conf.a["b"]`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        if last_name(node) == "conf":
            return node.value
        node = node.value
    return None
