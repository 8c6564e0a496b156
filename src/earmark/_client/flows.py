"""Client logic is written once, as generators that yield what they need done."""

from collections.abc import Callable, Generator
from typing import Any, TypeAlias, TypeVar

from msgspec import Struct

from earmark._engine.jobs import Job

T = TypeVar("T")


class Pause(Struct, frozen=True):
    seconds: float


Step: TypeAlias = Job[Any] | Pause | Callable[[], Any]
"""A callable may block: the async driver runs it in a thread."""

Flow: TypeAlias = Generator[Step, Any, T]


def blocking(work: Callable[[], T]) -> Flow[T]:
    result: T = yield work
    return result


class Grant:
    """A flow's result that has to be given back if nobody is left to receive it."""

    __slots__ = ()

    def _give_back(self) -> Flow[None]:
        raise NotImplementedError
