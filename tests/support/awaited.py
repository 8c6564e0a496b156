"""Lets one blocking test drive the async client too."""

import asyncio
import inspect
import threading
from functools import wraps


class Loop:
    def __init__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def wait_for(self, awaitable):
        async def awaited():
            return await awaitable

        return asyncio.run_coroutine_threadsafe(awaited(), self._loop).result()

    def close(self):
        self.wait_for(self._loop.shutdown_default_executor())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class Awaited:
    """Stands for an async object: its calls are awaited, and `with` means `async with`.

    A function that is passed in becomes an async one, which runs the original in a thread.
    """

    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def __getattr__(self, name):
        return self._wrapped(getattr(self._target, name))

    def __call__(self, *args, **kwargs):
        if self._target.__name__ == "once":
            decorate = self._target(*args, **kwargs)
            return lambda function: Awaited(decorate(self._passed(function)), self._loop)
        args, kwargs = map(self._passed, args), {k: self._passed(v) for k, v in kwargs.items()}
        result = self._target(*args, **kwargs)
        return self._wrapped(self._loop.wait_for(result) if inspect.isawaitable(result) else result)

    def __enter__(self):
        return self.__getattr__("__aenter__")()

    def __exit__(self, *outcome):
        return self.__getattr__("__aexit__")(*outcome)

    def _passed(self, value):
        if isinstance(value, Awaited):
            return value._target
        if not inspect.isfunction(value):
            return value

        @wraps(value)
        async def in_a_thread(*args, **kwargs):
            return await asyncio.to_thread(value, *map(self._wrapped, args), **kwargs)

        return in_a_thread

    def _wrapped(self, value):
        if isinstance(value, list):
            return [self._wrapped(each) for each in value]
        if inspect.ismethod(value) or type(value).__name__.startswith("Async"):
            return Awaited(value, self._loop)
        return value
