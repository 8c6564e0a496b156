"""Tasks, their options, and the calls that send them."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from earmark._lint.celery.apps import Call
from earmark._lint.celery.settings import Settings
from earmark._lint.python.definitions import Class, Function
from earmark._lint.python.expressions import Spot
from earmark._lint.python.files import FUNCTIONS, Definition, PythonFile, keyword, last_name
from earmark._lint.python.library import name_of
from earmark._lint.python.program import Program
from earmark._lint.values import NOTHING, Place, Value, text_of, unknown

_DECLARES = r"@[\w.]*task\b|class \w+\([^)]*Task\b"
_SENDS = r"(countdown|eta|time_limit)\s*=|\.retry\("
_DECORATORS = ("task", "shared_task", "periodic_task")
_SENDERS = ("apply_async", "apply_async_on_commit", "send_task", "signature", "subtask", "set")
_SIGNATURES = ("s", "si", "set", "signature", "subtask")
_OF_A_CALL = ("countdown", "eta", "time_limit")
_OTHER_LIBRARIES = (
    *("airflow", "django.tasks", "django_tasks", "fabric", "faust", "huey", "invoke", "locust"),
    *("luigi", "prefect", "procrastinate", "taskiq"),
)


@dataclass(eq=False)
class Task:
    name: str
    file: str
    app: Value = NOTHING
    """What its decorator is a method of."""
    declared: tuple[PythonFile, Definition] | None = None
    """None for one that is only sent from the project."""
    decorator: ast.expr | None = None
    calls: list[Call] = field(default_factory=list)


class Options:
    """A task's, under one application's settings."""

    def __init__(self, task: Task, settings: Settings) -> None:
        self.task, self._settings, program = task, settings, settings.program
        self.place = Place(task.file, 1)
        self._given, self._base = Value({}), settings.task_class
        if task.declared:
            file, node = task.declared
            self.place = file.place(task.decorator or node)
            if isinstance(task.decorator, ast.Call):
                self._given = program.spot(file, node).keywords(task.decorator)
            own_class = program.defined(file, node) if isinstance(node, ast.ClassDef) else None
            self._base = own_class or self._given.get("base") or self._base

    def get(self, name: str) -> Value | None:
        """Without the application's default."""
        value = self.stated(name)
        return None if value is None or value.data is None else value

    def stated(self, name: str) -> Value | None:
        """Also where that is as None."""
        return self._annotated(name) or self._given.get(name) or self._inherited(name)

    def _annotated(self, name: str) -> Value | None:
        annotations = self._settings.get("task_annotations") or NOTHING
        tables = annotations.items or [annotations]
        stated = text_of(self._given.get("name"))
        dotted = f".{self.task.file.removesuffix('.py').replace('/', '.')}.{self.task.name}"
        found = (
            options.entries[name]
            for table in tables
            for key, options in table.entries.items()
            if name in options.entries
            and (key in ("*", stated) or (not stated and dotted.endswith(f".{key}")))
        )
        return next(found, None)

    def _inherited(self, name: str) -> Value | None:
        base = self._base
        if base is None or name_of(base).startswith("celery"):
            return None
        if isinstance(base.data, Class):
            return base.data.attribute(name)
        matters = name in ("acks_late", "time_limit")
        return unknown(base.place, "its base class is outside the project") if matters else None


def find_tasks(program: Program) -> list[Task]:
    modules = program.modules
    tasks: dict[ast.stmt | None, Task] = {}
    for file in modules.mentioning(_DECLARES):
        with modules.project.reading(file.name):
            tasks |= {each.declared[1]: each for each in _declared(program, file) if each.declared}
    sent: list[Task] = []
    for file in modules.mentioning(_SENDS):
        with modules.project.reading(file.name):
            for site, node, has_options in _calls(program, file):
                if node in tasks:
                    tasks[node].calls.append(site)
                elif has_options:
                    sent.append(Task("a task", file.name, calls=[site]))
    return [*tasks.values(), *sent]


def _declared(program: Program, file: PythonFile) -> Iterator[Task]:
    for node in file.positions:
        if isinstance(node, ast.ClassDef) and _has_a_run_method(node):
            data = program.defined(file, node).data
            bases = data.foreign_bases if isinstance(data, Class) else []
            if any("celery" in each.lower() and each.endswith("Task") for each in bases):
                yield Task(node.name, file.name, declared=(file, node))
        elif isinstance(node, FUNCTIONS):
            for decorator in node.decorator_list:
                function = decorator.func if isinstance(decorator, ast.Call) else decorator
                if last_name(function) in _DECORATORS:
                    app = _app_of(function, program.spot(file, node))
                    if app is not None:
                        yield Task(node.name, file.name, app, (file, node), decorator)


def _has_a_run_method(node: ast.ClassDef) -> bool:
    return any(isinstance(each, FUNCTIONS) and each.name == "run" for each in node.body)


def _app_of(decorator: ast.expr, spot: Spot) -> Value | None:
    """None if the decorator is another library's."""
    name = name_of(spot.value(decorator))
    if isinstance(decorator, ast.Attribute):
        return None if name.startswith(_OTHER_LIBRARIES) else spot.value(decorator.value)
    return NOTHING if "celery" in name.lower() or last_name(decorator) == "shared_task" else None


def _calls(program: Program, file: PythonFile) -> Iterator[tuple[Call, ast.stmt | None, bool]]:
    """Each with the definition that it seems to send, and whether it has options of its own."""
    for call, statement in file.calls:
        name, spot = last_name(call.func), program.spot(file, statement)
        has_options = any(keyword(call, each) for each in _OF_A_CALL)
        if not isinstance(call.func, ast.Attribute) or not (has_options or name == "retry"):
            continue
        owner = call.func.value
        while isinstance(owner, ast.Call) and last_name(owner.func) in _SIGNATURES:
            owner = getattr(owner.func, "value", owner.func)
        if name == "set" and owner is call.func.value and not keyword(call, "countdown"):
            continue  # Too common a name to go by.
        if name == "retry" or name in _SENDERS:
            data = spot.value(owner).data
            node: ast.stmt | None = data.node if isinstance(data, Function | Class) else None
            if name == "retry" and not isinstance(data, Function):
                around = [each for each in file.around(statement) if isinstance(each, FUNCTIONS)]
                node = node or next(reversed(around), None)
            yield Call(file, statement, call), node, has_options
