"""Which clock an application's broker keeps."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from earmark._lint.celery.rabbitmq import RabbitMq
from earmark._lint.celery.settings import CHECK, Settings
from earmark._lint.findings import Finding, Side, side, side_or
from earmark._lint.values import NOTHING, Unknown, Value, text_of

_OPTION = "visibility_timeout"
_DEFAULTS = {"redis": 3600, "sqs": 1800}
_KINDS = {
    **dict.fromkeys(("redis", "rediss", "sentinel", "valkey", "valkeys"), "redis"),
    **dict.fromkeys(("amqp", "amqps", "pyamqp", "librabbitmq"), "amqp"),
    "sqs": "sqs",
    "memory": "memory",
}
_LONGEST_ON_SQS, _SHORTEST_ON_RABBITMQ = 43200, 300


class Broker:
    def __init__(self, settings: Settings, flag: Value | None) -> None:
        self._settings = settings
        url = flag or settings.broker_url()
        self.url = next(iter(url.items), url)
        transport = text_of(settings.get("broker_transport"))
        scheme, colon, _ = self.url.prefix.lower().partition(":")
        is_stated = transport or colon or self.url.known
        self.kind = _KINDS.get((transport or scheme).partition("+")[0]) if is_stated else None
        self.shared: Side | None = None
        """A shorter clock of another application on the same Redis."""

    @property
    def delays_by_itself(self) -> bool:
        """On quorum queues, a delayed task waits in the broker."""
        declared = text_of(self._settings.get("task_default_queue_type")) == "quorum"
        return self.kind == "amqp" and (declared or self._rabbitmq.quorum)

    def clocks(self, queue: str | None) -> list[Side]:
        return self._rabbitmq.clocks(queue) if self.kind == "amqp" else [self.shared or self.own]

    @cached_property
    def own(self) -> Side:
        if self.kind not in _DEFAULTS:
            data = self.url.data
            why = data.why if isinstance(data, Unknown) else "it is not Redis, SQS or RabbitMQ"
            return Side("the broker's clock", None, self.url.place, f"the broker: {why}")
        options = self._settings.get("broker_transport_options") or NOTHING
        if self.kind == "sqs" and (queues := options.entries.get("predefined_queues")):
            why = "predefined queues keep their own, which is set elsewhere"
            return Side("the visibility timeout", None, queues.place, why)
        place = options.place or self._settings.place
        clock = side_or(_DEFAULTS[self.kind], _OPTION, options.get(_OPTION), place)
        if self.kind == "sqs" and clock.seconds is not None:
            if clock.seconds > _LONGEST_ON_SQS:
                return replace(clock, seconds=_LONGEST_ON_SQS, note="the most that SQS allows")
            return replace(clock, note=clock.note or "if Celery creates the queue")
        return clock

    def mistakes(self) -> Iterator[Finding]:
        if self.kind == "amqp":
            for clock in self.clocks(None):
                if clock.seconds is not None and clock.seconds < _SHORTEST_ON_RABBITMQ:
                    message = "RabbitMQ checks this once a minute, and advises 5 minutes or more."
                    fix = "Raise it to at least 300000. It is in milliseconds."
                    yield Finding("warning", CHECK, clock.setting, message, fix, clock.place, clock)
        elif self.kind in _DEFAULTS and self.own.default:
            backend = self._settings.get("result_backend_transport_options") or NOTHING
            for value in (backend.entries.get(_OPTION), self._settings.get(_OPTION)):
                if value and side(_OPTION, value).seconds is not None:
                    message = "Here it doesn't move the broker's clock."
                    fix = "Set it in broker_transport_options too."
                    yield Finding("warning", CHECK, _OPTION, message, fix, value.place, self.own)

    @cached_property
    def _rabbitmq(self) -> RabbitMq:
        return RabbitMq(self._settings.program, self._settings.app.file)
