"""`em.act` and `em.once`"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Unpack

from earmark._client.act_plans import plan_act
from earmark._client.act_runner import ActRunner
from earmark._client.claims import ClaimHandle
from earmark._client.flows import Flow
from earmark._client.once import Bound, Decorator, Given, Options, decorator
from earmark._client.twins import Acting, Awaiting, operation
from earmark._results.shared import Fact, Record
from earmark._values.amounts import Amount
from earmark._values.times import Duration
from earmark._wire.arguments import Exceptions


class ActCalls(Acting):
    @operation
    def act(
        self,
        key: str,
        fn: Callable[[Any], Any],
        *,
        claim: str | ClaimHandle | None = None,
        unchanged: Iterable[Record | Fact] = (),
        spend: tuple[str, Amount] | None = None,
        rate: str | tuple[str, Amount] | None = None,
        lease: Duration = "30s",
        wait: Duration = "60s",
        verify: Callable[[Any], Any] | None = None,
        idempotent: Duration | None = None,
        release_on: Exceptions = (),
    ) -> Flow[Any]:
        """Run `fn(act)` once for `key`, which names the job. Other callers get its result.

        One step checks the key, takes the `claim`, finds `unchanged` as it was read, and takes
        `spend` and `rate`: all of it, or nothing and a refusal. A caller that finds it running
        waits up to `wait`, then gets `InProgress`.

        If the runner dies (seen after `lease`) or `fn` raises, the next caller gets `InDoubt`,
        unless the error is `NotDone` or one of `release_on`. `idempotent` is how long the
        provider dedupes on `act.id`, which makes a rerun safe. `verify(act)` asks the provider,
        and returns `Done(result)` or raises `NotDone`.
        """
        plan = plan_act(
            key, fn, claim, unchanged, spend, rate, lease, wait, verify, idempotent, release_on
        )
        return ActRunner(self._link, self._actor, plan, is_async=isinstance(self, Awaiting)).flow()

    def once(self, key: Given[str], **options: Unpack[Options]) -> Decorator:
        """Make a function, blocking or async, run once per key, as `act` does.

        The key and the options are filled from each call: text is a template such as
        "send:{ticket}", and a function gets the arguments that it names.
        """
        return decorator(Bound(self), key, options)
