"""Pairs each job with the workers that can take it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from posixpath import dirname, join

from earmark._lint.environment import HINT, environments_of
from earmark._lint.findings import Finding, Side, show_seconds, side, zero_is_unlimited
from earmark._lint.languages.php_classes import Classes, PhpClass
from earmark._lint.languages.shell import Command
from earmark._lint.laravel.config import Config
from earmark._lint.laravel.dispatches import Dispatch, dispatches
from earmark._lint.laravel.jobs import Job, queued_classes
from earmark._lint.laravel.workers import (
    COMMANDS,
    Worker,
    assumed_worker,
    command_workers,
    horizon_workers,
)
from earmark._lint.project import Project, folders_above, nearest
from earmark._lint.values import NOTHING, Value
from earmark._lint.verdicts import RUNS_TWICE, judge, no_clock, unenforced
from earmark._lint.worker_commands import worker_commands

_CHECK = "laravel"
_FAILS_WHILE_RUNNING = (
    "is handed to a second worker, which marks it as failed and calls failed() while the first "
    "carries on"
)
_MAY_RUN_TWICE = f"{RUNS_TWICE} (or, with one try, is marked as failed while it runs)"
_LOCKED = "is handed out again, and only the lock of WithoutOverlapping keeps it from running twice"


def check_laravel(project: Project) -> Iterator[Finding]:
    configs = [dirname(each) for each in project.named(r"(queue|horizon)\.php")]
    roots = {dirname(each) for each in configs if each.rpartition("/")[2] == "config"}
    roots |= set(map(dirname, project.named("artisan")))
    if not roots:
        return
    files: dict[str | None, list[str]] = {root: [] for root in (*roots, None)}
    for file in project.code(".php"):
        files[next((each for each in folders_above(file) if each in roots), None)].append(file)
    commands = worker_commands(project, COMMANDS)
    for root in sorted(roots):
        own = [each for each in commands if root in _roots_of(each.place.file, roots)]
        classes = Classes(project, files[root])
        queued = queued_classes(project, classes, files[root])
        sites = dispatches(project, classes, files[root])
        for environment in environments_of(project, join(root, "artisan")):
            with project.reading(join(root, "config/queue.php")):
                yield from _check_app(Config(root, classes, environment), own, queued, sites)


def _roots_of(file: str, roots: set[str]) -> list[str]:
    around = [folder for folder in folders_above(file) if folder in roots]
    return around[:1] or nearest(file, roots, lambda root: f"{root}/")


def _check_app(
    config: Config,
    commands: list[Command],
    queued: list[PhpClass],
    sites: dict[str, list[Dispatch]],
) -> Iterator[Finding]:
    workers = list(horizon_workers(config))
    for command in commands:
        environment = config.environment.for_worker(command.variables)
        own = Config(config.root, config.runtime.classes, environment)
        workers += command_workers(own if command.variables else config, command)
    for worker in workers or _assumed(config, None):
        yield _check_worker(worker)
    for declared in queued:
        with config.environment.project.reading(declared.file.name):
            job = Job(declared, config.runtime)
            yield from _check_ignored_clock(job)
            routes: Sequence[Dispatch | None] = sites.get(job.name, ())
            for site in routes or [None]:
                yield from _check_job(job, site, config, workers)


def _check_worker(worker: Worker) -> Finding:
    connection, default = worker.connection, worker.config.default
    guessed = default.note.startswith("the fallback") or HINT in default.note
    if connection.has_no_clock and worker.on_default_connection and guessed:
        why = f"the files only suggest {connection.name}, which would need no worker"
        clock = Side("retry_after", None, default.place, why)
        return judge(_CHECK, worker.name, clock, worker.timeout)
    return _verdict(worker, None)


def _check_job(
    job: Job, site: Dispatch | None, config: Config, workers: list[Worker]
) -> Iterator[Finding]:
    name, queue = (
        (site and site.value(key, config.runtime)) or job.setting(key)
        for key in ("connection", "queue")
    )
    takers = [
        worker
        for worker in workers
        for connection in worker.config.connections(name)
        if worker.may_take(connection, queue or connection.queue)
    ]
    if queue and queue.text is None and len({each.clock.seconds for each in takers}) > 1:
        why = "it depends on the job's queue, which is chosen when the program runs"
        verdicts = [_verdict(each, job) for each in takers]
        if any(each.severity != "ok" for each in verdicts) and verdicts[0].limit:
            clock = Side("retry_after", None, queue.place, why)
            yield judge(_CHECK, job.name, clock, verdicts[0].limit)
            return
    for worker in takers or _assumed(config, name):
        yield _verdict(worker, job)
        yield from _check_scale_down(worker, job)


def _assumed(config: Config, name: Value | None) -> list[Worker]:
    return [assumed_worker(config, each) for each in config.connections(name)]


def _verdict(worker: Worker, job: Job | None) -> Finding:
    connection, clock, limit = worker.connection, worker.clock, worker.timeout
    subject = f"{job.name if job else worker.name} on {connection.label}"
    if connection.has_no_clock:
        why = f"the {connection.driver} driver doesn't hand a job out again"
        return no_clock(_CHECK, subject, why, connection.settings.place)
    if job and job.timeout:
        limit = zero_is_unlimited(side("the job's timeout", job.timeout))
    if worker.once:
        limit = unenforced(limit, clock, f"--once at {worker.place} enforces no timeout")
    if job and job.holds_a_lock:
        finding = judge(_CHECK, subject, clock, limit, _LOCKED)
        return replace(finding, severity="warning") if finding.severity == "error" else finding
    return judge(_CHECK, subject, clock, limit, _outcome(worker, job))


def _outcome(worker: Worker, job: Job | None) -> str:
    if job and job.retries_until_a_deadline:
        return RUNS_TWICE
    tries = ((job and job.setting("tries")) or Value(worker.tries)).number
    if tries is None:
        return _MAY_RUN_TWICE
    return _FAILS_WHILE_RUNNING if tries == 1 else RUNS_TWICE


def _check_scale_down(worker: Worker, job: Job) -> Iterator[Finding]:
    limit = side("the job's timeout", job.timeout or NOTHING)
    if worker.scales_down and limit.exceeds(worker.timeout):
        message = (
            "With balance set to auto, Horizon kills a worker that it scales down once the "
            "supervisor's timeout has passed, in the middle of this job."
        )
        fix = (
            f"Raise the supervisor's timeout above {show_seconds(limit.seconds or 0)} s, and keep "
            "retry_after above that."
        )
        yield Finding("warning", _CHECK, job.name, message, fix, limit.place, worker.timeout, limit)


def _check_ignored_clock(job: Job) -> Iterator[Finding]:
    for name in ("retry_after", "retryAfter"):
        if value := job.setting(name):
            message = f"${name} on a job doesn't move the clock of its queue."
            fix = "Set retry_after on the connection. For a pause between tries, use $backoff."
            yield Finding("warning", _CHECK, job.name, message, fix, value.place)
