"""Workers: `queue:work` commands, and Horizon's supervisors."""

from collections.abc import Iterator
from dataclasses import dataclass

from earmark._lint.findings import Side, side_or, zero_is_unlimited
from earmark._lint.folding import merged_deeply
from earmark._lint.languages.shell import Command
from earmark._lint.laravel.config import Config, Connection
from earmark._lint.values import NOTHING, REST, Place, Value, text_of
from earmark._lint.worker_commands import Arguments

COMMANDS = r"queue:(work|listen)\b"

_DEFAULT_TIMEOUT = 60
_LAST_WITH_ENDLESS_TRIES = 5
_TAKE_A_VALUE = (
    *("--name", "--queue", "--delay", "--backoff", "--max-jobs", "--max-time", "--memory"),
    *("--sleep", "--rest", "--timeout", "--tries", "--env"),
)


@dataclass(frozen=True, eq=False)
class Worker:
    name: str
    config: Config
    connection: Connection
    timeout: Side
    tries: float | None
    """None if it can't be told."""
    queues: list[Value]
    place: Place | None = None
    horizon: bool = False
    scales_down: bool = False
    once: bool = False
    on_default_connection: bool = False

    @property
    def clock(self) -> Side:
        return self.connection.clock(under_horizon=self.horizon)

    def may_take(self, connection: Connection, queue: Value) -> bool:
        names = [each.text for each in self.queues]
        listens = queue.text is None or None in names or queue.text in names
        return listens and connection.store == self.connection.store


def assumed_worker(config: Config, connection: Connection) -> Worker:
    """For jobs whose worker is started outside the project."""
    timeout = Side("the worker's --timeout", _DEFAULT_TIMEOUT, default=True)
    horizon = config.file("horizon") is not None
    return Worker("a worker", config, connection, timeout, None, [], horizon=horizon)


def command_workers(config: Config, command: Command) -> Iterator[Worker]:
    texts = [word.text for word in command.words]
    starts = [at for at, text in enumerate(texts) if text in ("queue:work", "queue:listen")]
    if not starts:
        return
    given = Arguments(command.words[starts[0] + 1 :], _TAKE_A_VALUE)
    name = next(iter(given.positional), None)
    timeout = side_or(_DEFAULT_TIMEOUT, "--timeout", given.option("--timeout"), command.place)
    endless = config.major_version is not None and config.major_version <= _LAST_WITH_ENDLESS_TRIES
    once = given.option("--once")
    for connection in config.connections(name):
        yield Worker(
            str(texts[starts[0]]),
            config,
            connection,
            zero_is_unlimited(timeout),
            (given.option("--tries") or Value(0 if endless else 1)).number,
            _queues(given.option("--queue") or connection.queue),
            command.place,
            once=bool(once and once.known),
            on_default_connection=name is None,
        )


def horizon_workers(config: Config) -> Iterator[Worker]:
    horizon = config.file("horizon")
    if horizon is None:
        return
    defaults = horizon.get("defaults") or Value({})
    environments = horizon.get("environments") or NOTHING
    plans = environments.table or {"*": Value({}) if environments.known else environments}
    if config.environment.name in plans:
        plans = {config.environment.name: plans[config.environment.name]}
    for environment, plan in plans.items():
        for name, options in merged_deeply(defaults, plan).table.items() or [(REST, plan)]:
            if options.data != {} and (options.get("maxProcesses") or NOTHING).number != 0:
                label = "Horizon" if name is REST else f"Horizon's {name} in {environment}"
                yield from _supervisor(config, label, options)


def _supervisor(config: Config, name: str, options: Value) -> Iterator[Worker]:
    timeout = options.get("timeout")
    limit = side_or(_DEFAULT_TIMEOUT, "the supervisor's timeout", timeout, options.place)
    for connection in config.connections(options.get("connection")):
        yield Worker(
            name,
            config,
            connection,
            zero_is_unlimited(limit),
            (options.get("tries") or NOTHING).number,
            _queues(options.stated("queue") or connection.queue),
            options.place,
            horizon=True,
            scales_down=text_of(options.get("balance")) == "auto",
        )


def _queues(listed: Value) -> list[Value]:
    return [
        name
        for each in listed.table.values() or [listed]
        for name in (map(each.holding, each.text.split(",")) if each.text else [each])
    ]
