"""RabbitMQ's clock: how long it waits for an acknowledgement."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from earmark._lint.findings import UNLIMITED, Side, side
from earmark._lint.languages.assignments import read_assignments
from earmark._lint.languages.yaml_documents import read_yaml, tables_in
from earmark._lint.project import Project, nearest
from earmark._lint.python.files import keyword, last_name
from earmark._lint.python.program import Program
from earmark._lint.values import NOTHING, Place, Value, text_of

_SETTING, _POLICY, _ARGUMENT = "consumer_timeout", "consumer-timeout", "x-consumer-timeout"
_DEFAULT_SECONDS, _PER_SECOND = 1800, 1000
_MATCH_ALL = ("", ".", ".*", "^", "^.*", "^.*$")
_IN_ERLANG_OR_A_FLAG = re.compile(rf"^[^%#\n]*?\b{_SETTING}[\s,=]+(\d+|undefined)\b", re.MULTILINE)


class _Queue(NamedTuple):
    name: str | None
    """None if it may be any."""
    clock: Side
    is_every_one: bool = False


class RabbitMq:
    def __init__(self, program: Program, file: str) -> None:
        project = program.modules.project
        stated = nearest(file, _server_clocks(project), lambda each: str(each.place))
        why = "no configuration of RabbitMQ in the project sets it"
        default = Side(_SETTING, _DEFAULT_SECONDS, note=why, default=True)
        self._server = min(stated, key=lambda each: each.seconds or 0, default=default)
        self._queues = [*_declared_queues(program), *_policies(project)]
        self.quorum = bool(project.mentioning(r"x-queue-type\W+quorum", program.modules.files))

    def clocks(self, queue: str | None) -> list[Side]:
        """Several if it can't be told which applies."""
        own = [each.clock for each in self._queues if queue and each.name == queue]
        possible = [each.clock for each in self._queues if None in (queue, each.name)]
        general = [each.clock for each in self._queues if each.is_every_one]
        return own[:1] or [*(general or [self._server]), *possible]


def _server_clocks(project: Project) -> Iterator[Side]:
    for file in project.mentioning(_SETTING, project.named(r".*\.conf")):
        if value := (project.parse(file, read_assignments) or {}).get(_SETTING):
            yield side(_SETTING, value, per_second=_PER_SECOND)
    for file in project.mentioning(_SETTING, project.named(r"(advanced|rabbitmq)\.config")):
        yield from project.parse(file, _in_free_text) or []
    for file in project.mentioning(_SETTING, project.named(r".*\.ya?ml")):
        for document in project.parse(file, read_yaml) or []:
            for table in tables_in(document):
                for value in (e for each in table.table.values() for e in each.items or [each]):
                    for clock in _in_free_text(value.prefix, file):
                        yield Side(_SETTING, clock.seconds, value.place)


def _in_free_text(text: str, file: str) -> list[Side]:
    """An Erlang term, a flag for the server, or a line of rabbitmq.conf inside YAML."""
    clocks = []
    for match in _IN_ERLANG_OR_A_FLAG.finditer(text):
        place = Place(file, text.count("\n", 0, match.start()) + 1)
        if match[1] == "undefined":
            clocks.append(Side(_SETTING, UNLIMITED, place))
        else:
            clocks.append(side(_SETTING, Value(match[1], place), per_second=_PER_SECOND))
    return clocks


def _declared_queues(program: Program) -> Iterator[_Queue]:
    for file in program.modules.mentioning(_ARGUMENT):
        for call, statement in file.calls:
            if last_name(call.func) == "Queue":
                spot = program.spot(file, statement)
                name: ast.expr | None = next(iter(call.args), keyword(call, "name"))
                given = spot.keywords(call)
                for key in ("consumer_arguments", "queue_arguments"):
                    if value := given.get(key, _ARGUMENT):
                        clock = side(_ARGUMENT, value, per_second=_PER_SECOND)
                        yield _Queue(spot.value(name).text if name else None, clock)


def _policies(project: Project) -> Iterator[_Queue]:
    for file in project.mentioning(f'"{_POLICY}"', project.named(r".*\.json")):
        for document in project.parse(file, read_yaml) or []:
            for policy in (document.get("policies") or NOTHING).items:
                if value := policy.get("definition", _POLICY):
                    pattern = text_of(policy.get("pattern"))
                    exact = re.fullmatch(r"\^([\w-]+)\$", pattern or "")
                    clock = side(_POLICY, value, per_second=_PER_SECOND)
                    yield _Queue(exact[1] if exact else None, clock, pattern in _MATCH_ALL)
