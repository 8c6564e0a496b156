"""Pairs each task with the deployments of its application."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from earmark._lint.celery.apps import App, apps_of, find_apps
from earmark._lint.celery.brokers import Broker
from earmark._lint.celery.names import TELLING
from earmark._lint.celery.settings import FLASK_KEY, Settings
from earmark._lint.celery.tasks import Task, find_tasks
from earmark._lint.celery.verdicts import Deployment, TaskCheck
from earmark._lint.celery.workers import Worker, find_workers
from earmark._lint.environment import environment_of, environments_of
from earmark._lint.findings import Finding
from earmark._lint.project import nearest
from earmark._lint.python.holders import holders_of
from earmark._lint.python.modules import Modules
from earmark._lint.python.program import Holder, Program

_CONFIG = r"celeryconfig\.py"


def check_celery(modules: Modules) -> Iterator[Finding]:
    project = modules.project
    if not project.mentioning("celery|Celery|CELERY", modules.files) + project.named(_CONFIG):
        return
    program = Program(modules, environment_of(project, ""))
    holders = holders_of(program, [*filter(str.isupper, TELLING), FLASK_KEY])
    apps = find_apps(program)
    if not apps:
        configs = filter(None, map(modules.load, project.named(_CONFIG)))
        holders = list(dict.fromkeys([*holders, *map(Holder, configs)]))
        apps = [App(name) for name in dict.fromkeys(each.file.name for each in holders)]
    tasks = find_tasks(program)
    apps = apps or [App(each.file) for each in tasks if each.declared][:1]
    workers = list(find_workers(project, apps))
    deployments: dict[App, list[list[Deployment]]] = {}
    for app in apps:
        with project.reading(app.file):
            own = [worker for owner, worker in workers if owner is app]
            deployments[app] = list(_deployments(modules, app, holders, own))
    # Without the application's code, each choice of settings has been taken for one of its own.
    _share_clocks(
        [d for app in deployments if app.created for group in deployments[app] for d in group]
    )
    for app, groups in deployments.items():
        own_tasks = [each for each in tasks if app in apps_of(each.app, each.file, apps)]
        if not any(each.declared for each in own_tasks):
            own_tasks.append(Task("any task", app.file))
        for group in groups:
            with project.reading(app.file):
                for each in group:
                    yield from (*each.settings.misspellings(), *each.broker.mistakes())
            for task in own_tasks:
                with project.reading(task.file):
                    yield from _check_task(task, group)


def _deployments(
    modules: Modules, app: App, holders: list[Holder], workers: list[Worker]
) -> Iterator[list[Deployment]]:
    """For each environment and choice of settings, one for each worker."""
    choices: list[Holder | None] = [*nearest(app.file, holders, lambda each: each.file.name)]
    if app.created is None:
        choices = [each for each in holders if each.file.name == app.file]
    environments = environments_of(modules.project, app.file)
    for environment, holder in product(environments, choices or [None]):
        group, plain = [], Settings(Program(modules, environment, holder), app)
        for worker in workers or [Worker()]:
            program = Program(modules, environment.for_worker(worker.variables), holder)
            settings = Settings(program, app) if worker.variables else plain
            group.append(
                Deployment(settings, worker, Broker(settings, worker.flags.get("broker_url")))
            )
        yield group


def _share_clocks(deployments: list[Deployment]) -> None:
    """On one Redis, whichever application has the shortest clock restores everyone's tasks."""
    on_redis = [
        each for each in deployments if each.broker.kind == "redis" and each.broker.url.text
    ]
    for one, other in product(on_redis, on_redis):
        same = one.broker.url.text == other.broker.url.text
        shorter = (one.broker.shared or one.broker.own).exceeds(other.broker.own)
        if same and one.settings.app is not other.settings.app and shorter:
            note = f"of the application at {other.settings.place}, which shares the broker"
            one.broker.shared = replace(other.broker.own, note=note)


def _check_task(task: Task, group: list[Deployment]) -> Iterator[Finding]:
    checks = {each: TaskCheck(task, each) for each in group}
    takers = [check for each, check in checks.items() if each.worker.may_take(check.queue)]
    if not takers:  # Its worker is started elsewhere.
        takers = [TaskCheck(task, replace(group[0], worker=Worker()))]
    for check in takers:
        yield from check.findings()
