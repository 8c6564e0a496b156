"""Where a job is sent to a connection or a queue other than its own."""

from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from earmark._lint.languages.php import Php, Runtime
from earmark._lint.languages.php_classes import NAMES, Classes, PhpFile, arguments, short
from earmark._lint.languages.trees import descendants, field, parts, source
from earmark._lint.project import Project
from earmark._lint.values import Value

_DISPATCHERS = ("dispatch", "dispatchIf", "dispatchUnless", "withChain")
_IN_PROCESS = ("dispatchSync", "dispatch_sync", "dispatchNow", "dispatch_now", "handle")
_ROUTERS = {
    "onConnection": "connection",
    "allOnConnection": "connection",
    "onQueue": "queue",
    "allOnQueue": "queue",
}
_DISPATCHED = r"\bnew\s+(?:\w*\\)*(\w+)|\b(\w+)::dispatch"
_ENDS = ("_statement", "_function", "_declaration")


class Dispatch(NamedTuple):
    file: PhpFile
    route: dict[str, Node]

    def value(self, name: str, runtime: Runtime) -> Value | None:
        if name not in self.route:
            return None
        return Php(runtime, self.file, next(iter(self.file.classes), None)).value(self.route[name])


def dispatches(project: Project, classes: Classes, files: list[str]) -> dict[str, list[Dispatch]]:
    """For each class that is rerouted somewhere, all its dispatches."""
    rerouting = project.mentioning(r"[oO]n(Connection|Queue)\b|(::|->)job\(", files)
    found = _in_files(classes, rerouting)
    rerouted = {name for name, sites in found.items() if any(each.route for each in sites)}
    if not rerouted:
        return {}
    names = set(map(short, rerouted))
    others = [
        file
        for file in sorted({*files} - {*rerouting})
        if names & project.captured(_DISPATCHED, file)
    ]
    plain = _in_files(classes, others)
    return {name: found[name] + plain.get(name, []) for name in rerouted}


def _in_files(classes: Classes, files: list[str]) -> dict[str, list[Dispatch]]:
    found: dict[str, list[Dispatch]] = {}
    for file in filter(None, map(classes.load, files)):
        for name, node in _sites(file):
            if (route := _route(node)) is not None:
                found.setdefault(name, []).append(Dispatch(file, route))
    return found


def _sites(file: PhpFile) -> Iterator[tuple[str, Node]]:
    for node in descendants(file.root, "object_creation_expression", "scoped_call_expression"):
        first = parts(node)[0]
        creates = node.type == "object_creation_expression"
        if first.type in NAMES and (creates or source(field(node, "name")) in _DISPATCHERS):
            yield file.qualified(source(first)), node


def _route(site: Node) -> dict[str, Node] | None:
    """From the calls around it. None if it runs without a queue."""
    route: dict[str, Node] = {}
    node = site.parent
    while node and not node.type.endswith(_ENDS):
        if node.type.endswith("call_expression"):
            name, given = source(field(node, "name") or field(node, "function")), arguments(node)
            if name in _IN_PROCESS:
                return None
            if name in _ROUTERS and given:
                route[_ROUTERS[name]] = given[0]
            elif name == "job":  # The scheduler's.
                route |= zip(("queue", "connection"), given[1:], strict=False)
        node = node.parent
    return route
