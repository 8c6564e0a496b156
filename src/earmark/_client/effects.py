"""`em.effects`"""

from __future__ import annotations

import builtins
import shlex
from typing import Any, get_args

from earmark._client.flows import Flow
from earmark._client.twins import Acting, Awaiting, Blocking, operation
from earmark._queries.shared import GetEffect, ListEffects
from earmark._results.shared import Effect, EffectState
from earmark._rules.shared.effect_end import EraseResult, Resolve
from earmark._values.names import maybe_key, maybe_word, parse_flag, parse_key
from earmark._values.payloads import to_json
from earmark._wire.arguments import maybe_count, parse_choice
from earmark.errors import Invalid


def how_to_settle(key: str) -> str:
    # After `--`, a key that starts with a dash is not taken for an option.
    words = f"--done -- {shlex.quote(key)}" if key[0] == "-" else f"{shlex.quote(key)} --done"
    return (
        f"Find out whether it happened, then run `earmark effects resolve {words}`, or the same "
        "with --not-done."
    )


class EffectCalls(Acting):
    @operation
    def get(self, key: str) -> Flow[Effect]:
        """An effect as it stands now. Raises `NotFound` if it never started."""
        return self._ask(GetEffect(parse_key(key)))

    @operation
    def list(
        self,
        prefix: str | None = None,
        *,
        state: EffectState | None = None,
        actor: str | None = None,
        limit: int | None = 1000,
    ) -> Flow[builtins.list[Effect]]:
        """Effects, newest first. `state="in_doubt"` gives those that need somebody's word."""
        query = ListEffects(
            maybe_key(prefix, "prefix"),
            None if state is None else parse_choice(state, "state", get_args(EffectState)),
            maybe_word(actor, "actor"),
            maybe_count(limit, "limit"),
        )
        return self._ask(query)

    @operation
    def resolve(self, key: str, *, done: bool, result: Any = None) -> Flow[Effect]:
        """Settle a doubt, after you have asked the provider.

        If it is `done`, its hold is committed and callers get `result`. If not, the hold is
        released and the next caller runs it.
        """
        if not parse_flag(done, "done") and result is not None:
            raise Invalid("An effect that is not done has no result.", field="result")
        effect = yield from self._send(Resolve(parse_key(key), done, to_json(result, "result")))
        return (yield from self._ask(GetEffect(key))) if done else effect

    @operation
    def erase(self, key: str) -> Flow[Effect]:
        """Remove the stored result. The key stays used, and callers get `AlreadySettled`."""
        return self._send(EraseResult(parse_key(key)))


class Effects(EffectCalls, Blocking):
    """Finds once-only effects, and settles those in doubt."""


class AsyncEffects(EffectCalls, Awaiting):
    """Finds once-only effects, and settles those in doubt."""
