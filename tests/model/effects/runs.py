"""Lets other lines fall inside a call to `act`, on the ledger and on the model alike.

The call has a thread of its own, which stops in the function and in `verify` until a line says how
that ends. Only one thread moves at a time. A run that no line comes back to is a dead runner.
"""

from contextlib import suppress
from queue import SimpleQueue
from threading import Thread

from earmark import EarmarkError, NotDone
from tests.model.outcomes import Facts


class Run:
    def __init__(self, act, key, *, verify=False, **options):
        self._orders, self._reports = SimpleQueue(), SimpleQueue()
        options["verify"] = (lambda act: self._stop("verify", act)) if verify else None
        self._thread = Thread(target=self._call, args=(act, key, options), daemon=True)
        self._thread.start()
        self._follow()

    def facts(self):
        return Facts(step=self.step)

    def returns(self, value):
        self._orders.put(value)
        return self._follow()

    def raises(self, error):
        return self.returns(error())

    def abandon(self):
        with suppress(EarmarkError):
            while self._is_stopped:
                self.raises(TimeoutError)
        self._thread.join()

    def _follow(self):
        self._is_stopped, self.step = self._reports.get()
        if isinstance(self.step, Exception):
            raise self.step
        return self.step

    def _call(self, act, key, options):
        try:
            result = act(key, lambda act: self._stop("function", act), wait=0, **options)
            ending = Facts(at="the end", result=result)
        except (NotDone, TimeoutError, PermissionError) as error:
            ending = Facts(at=type(error).__name__)
        except Exception as error:
            ending = error
        self._reports.put((False, ending))

    def _stop(self, where, act):
        self.act = act
        self._reports.put((True, Facts(at=where, id=act.id, attempt=act.attempt)))
        if isinstance(order := self._orders.get(), Exception):
            raise order
        return order
