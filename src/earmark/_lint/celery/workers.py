"""The `celery worker` commands, and what their flags override."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from earmark._lint.celery.apps import App
from earmark._lint.project import Project, nearest
from earmark._lint.values import Value, text_of
from earmark._lint.worker_commands import Arguments, worker_commands

_COMMANDS = r"(?s)celery(?![\w./-]).{0,300}?\bworker\b"
_FLAGS = {
    "task_time_limit": ("--time-limit",),
    "task_soft_time_limit": ("--soft-time-limit",),
    "worker_pool": ("-P", "--pool"),
    "worker_prefetch_multiplier": ("--prefetch-multiplier",),
    "broker_url": ("-b", "--broker"),
    "queues": ("-Q", "--queues"),
    "app": ("-A", "--app"),
}
_TAKE_A_VALUE = (
    *(flag for flags in _FLAGS.values() for flag in flags),
    *("-c", "--concurrency", "-l", "--loglevel", "-n", "--hostname", "-O", "-f", "--logfile"),
    *("-X", "--exclude-queues", "--autoscale", "--max-tasks-per-child", "--max-memory-per-child"),
    *("--pidfile", "--workdir", "--uid", "--gid", "--result-backend", "-I", "--include"),
)


@dataclass(eq=False)
class Worker:
    flags: dict[str, Value] = field(default_factory=dict)
    """By the setting that each overrides."""
    variables: Mapping[str, Value] = field(default_factory=dict)

    def may_take(self, queue: str | None) -> bool:
        listed = text_of(self.flags.get("queues"))
        return queue is None or listed is None or queue in listed.split(",")


def find_workers(project: Project, apps: list[App]) -> Iterator[tuple[App, Worker]]:
    for command in worker_commands(project, _COMMANDS):
        names = [each.prefix.rpartition("/")[2] for each in command.words]
        if "celery" not in names or "worker" not in names[names.index("celery") :]:
            continue
        given = Arguments(command.words[names.index("celery") + 1 :], _TAKE_A_VALUE)
        flags = {name: value for name, each in _FLAGS.items() if (value := given.option(*each))}
        for name in ("broker_url", "worker_pool"):  # `$OPTIONS` is far likelier to hold others.
            if name in flags and not given.states(*_FLAGS[name]):
                del flags[name]
        module = (text_of(flags.get("app")) or "").partition(":")[0].replace(".", "/")
        named = [app for app in apps if module and _is_in(app, module)]
        for app in nearest(command.place.file, named or apps, lambda app: app.file):
            yield app, Worker(flags, command.variables)


def _is_in(app: App, module: str) -> bool:
    path = f"/{app.file.removesuffix('.py').removesuffix('/__init__')}"
    return path.endswith((f"/{module}", f"/{module}/celery", f"/{module.rpartition('/')[0]}"))
