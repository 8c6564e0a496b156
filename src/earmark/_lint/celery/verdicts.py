"""The rules for one task on one worker."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from earmark._lint.celery.brokers import Broker
from earmark._lint.celery.delays import automatic_delays, delay_of_call
from earmark._lint.celery.settings import CHECK, Settings
from earmark._lint.celery.tasks import Options, Task
from earmark._lint.celery.workers import Worker
from earmark._lint.findings import (
    UNLIMITED,
    Finding,
    Side,
    show_seconds,
    side,
    side_or,
    zero_is_unlimited,
)
from earmark._lint.python.files import keyword
from earmark._lint.values import NOTHING, Unknown, Value, text_of
from earmark._lint.verdicts import MARGIN_SECONDS, judge, no_clock, unenforced

_PREFETCH = 4
_WITHOUT_LIMITS = ("solo", "threads", "eventlet")


@dataclass(eq=False)
class Deployment:
    settings: Settings
    worker: Worker
    broker: Broker

    def get(self, setting: str) -> Value | None:
        return self.worker.flags.get(setting) or self.settings.get(setting)


class TaskCheck:
    def __init__(self, task: Task, deployment: Deployment) -> None:
        self._task, self._deployment, self._broker = task, deployment, deployment.broker
        self._options = Options(task, deployment.settings)
        self._late = self._options.get("acks_late") or deployment.get("task_acks_late") or NOTHING
        self.queue = self._queue()

    def findings(self) -> Iterator[Finding]:
        eager = self._deployment.get("task_always_eager") or NOTHING
        if eager.truth or self._broker.kind == "memory":
            place = eager.place if eager.truth else self._broker.url.place
            yield no_clock(CHECK, self._task.name, "tasks don't leave their process", place)
            return
        limit = self._limit(None)
        if self._task.declared or not self._task.calls:
            yield self._on_each_clock(partial(self._running, stated=limit))
            for delay in automatic_delays(self._options):
                yield from self._delayed(delay, limit)
        for site in self._task.calls:
            spot = self._deployment.settings.program.spot(site.file, site.statement)
            given = spot.keywords(site.node)
            own = self._limit(given.entries.get("time_limit"))
            if own != limit:
                yield self._on_each_clock(partial(self._running, stated=own))
            if asked := delay_of_call(site.node, given, self._options):
                yield from self._delayed(asked, own)

    def _queue(self) -> str | None:
        if own := self._options.get("queue"):
            return own.text
        rerouted = any(keyword(site.node, "queue") for site in self._task.calls)
        if rerouted or self._deployment.get("task_routes") or not self._task.declared:
            return None
        return (self._deployment.get("task_default_queue") or Value("celery")).text

    def _limit(self, of_call: Value | None) -> Side:
        if of_call and of_call.data is not None:
            return zero_is_unlimited(side("the call's time_limit", of_call))
        return zero_is_unlimited(self._stated("time_limit"))

    def _stated(self, name: str) -> Side:
        if own := self._options.get(name):
            return side(f"the task's {name}", own)
        if flag := self._deployment.worker.flags.get(f"task_{name}"):
            return side(f"--{name.replace('_', '-')}", flag)
        settings = self._deployment.settings
        return side_or(UNLIMITED, f"task_{name}", settings.get(f"task_{name}"), settings.place)

    def _enforced(self, limit: Side, clock: Side) -> Side:
        soft = self._stated("soft_time_limit")
        if limit.seconds == UNLIMITED and soft.seconds and soft.seconds < UNLIMITED:
            return unenforced(soft, clock, "a task can catch its soft limit")
        pool = text_of(self._deployment.get("worker_pool"))
        if pool in _WITHOUT_LIMITS and limit.seconds != UNLIMITED:
            return unenforced(limit, clock, f"the {pool} pool enforces no time limit")
        return limit

    def _on_each_clock(self, verdict: Callable[[Side], Finding]) -> Finding:
        clocks = self._broker.clocks(self.queue)
        finding, *others = map(verdict, clocks)
        if any(each.severity != finding.severity for each in others):
            why = "it depends on which queue the task goes to"
            return verdict(Side(clocks[-1].setting, None, clocks[-1].place, why))
        if finding.severity == "error" and self._broker.kind == "amqp" and clocks[0].default:
            return replace(finding, severity="warning")  # The server may well be set up elsewhere.
        return finding

    def _running(self, clock: Side, stated: Side) -> Finding:
        limit = self._enforced(stated, clock)
        if self._late.truth is False:
            why = "without acks_late, a task is acknowledged as it starts"
            finding = no_clock(CHECK, self._task.name, why, self._deployment.settings.place)
        else:
            finding = judge(CHECK, self._task.name, clock, limit)
            if finding.severity != "ok":
                return self._with_acks_late(finding)
        return self._prefetched(clock, limit) or finding

    def _with_acks_late(self, finding: Finding) -> Finding:
        if isinstance(self._late.data, Unknown):
            message = f"acks_late can't be resolved: {self._late.data.why}. It matters here."
            fix = f"If it is on: {finding.fix}"
            return replace(
                finding, severity="unknown", message=message, fix=fix, place=self._late.place
            )
        if finding.limit and finding.limit.default and finding.severity != "unknown":
            finding = replace(finding, place=self._late.place)
        return replace(finding, message=f"acks_late is on at {self._late.place}. {finding.message}")

    def _prefetched(self, clock: Side, limit: Side) -> Finding | None:
        count = (self._deployment.get("worker_prefetch_multiplier") or Value(_PREFETCH)).number
        if not (count and limit.seconds and clock.seconds) or limit.seconds == UNLIMITED:
            return None
        if count * limit.seconds <= clock.seconds or clock.seconds == UNLIMITED:
            return None
        message = (
            f"A worker prefetches {show_seconds(count)} per process, and they wait on the same "
            "clock. Behind tasks that run to their limit, one is handed out again."
        )
        safe = count * limit.seconds + MARGIN_SECONDS
        fix = f"Raise {clock.setting} to {show_seconds(safe)} s, or prefetch less."
        return Finding(
            "note", CHECK, self._task.name, message, fix, limit.place, clock, limit, safe
        )

    def _delayed(self, delay: Side, limit: Side) -> Iterator[Finding]:
        if not self._broker.delays_by_itself:
            yield self._on_each_clock(partial(self._held, delay=delay, limit=limit))

    def _held(self, clock: Side, delay: Side, limit: Side) -> Finding:
        held = delay
        # A limit that is too long by itself has a finding of its own.
        adds = self._late.truth and limit.seconds != UNLIMITED and not limit.exceeds(clock)
        if adds and limit.seconds and delay.seconds is not None:
            note = f"{show_seconds(delay.seconds)} s, plus {limit.setting} at {limit.place}"
            held = replace(delay, seconds=delay.seconds + limit.seconds, note=note, default=False)
        finding = judge(CHECK, self._task.name, clock, held)
        if finding.safe_clock is None:
            return finding
        message = (
            "A worker holds a delayed task unacknowledged. After "
            f"{show_seconds(clock.seconds or 0)} s it is handed to another worker too, so it "
            f"{'runs' if finding.severity == 'error' else 'may run'} twice."
        )
        fix = f"Raise {clock.setting} to at least {show_seconds(finding.safe_clock)} s, or shorten "
        return replace(finding, message=message, fix=f"{fix}{delay.setting}.")
