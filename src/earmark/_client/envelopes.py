"""`em.envelopes`"""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any

from msgspec import UNSET, UnsetType

from earmark._client.flows import Flow
from earmark._client.twins import Acting, Awaiting, Blocking, operation
from earmark._queries.listings import GetEnvelope, ListEnvelopes
from earmark._results import Envelope, Limit
from earmark._rules.budgets.envelopes import SetEnvelopes, TopUp
from earmark._values.amounts import Amount, parse_amount
from earmark._values.names import maybe_note, parse_actor, parse_name
from earmark._values.periods import Period, parse_period
from earmark._wire.arguments import Thresholds, maybe_path, parse_settings


class EnvelopeCalls(Acting):
    @operation
    def set(
        self,
        path: str,
        cap: Amount | UnsetType | None = UNSET,
        *,
        unit: str | UnsetType = UNSET,
        period: Period | UnsetType | None = UNSET,
        tz: str | UnsetType | None = UNSET,
        max_hold: Amount | UnsetType | None = UNSET,
        limits: Sequence[Limit] | UnsetType = UNSET,
        enforce: bool | UnsetType = UNSET,
        alert_at: Thresholds | UnsetType = UNSET,
        pad: Amount | UnsetType | None = UNSET,
    ) -> Flow[Envelope]:
        """Create an envelope, or change only the settings that are passed.

        `cap=None` only tracks, and `period=None` makes the cap count for good. `unit` (USD) and
        `tz` (UTC) are inherited from the parent, which must exist. `enforce=False` admits all and
        journals what it would have refused. `alert_at` is one or more shares of the cap, such as
        0.8 or "80%". `pad=2` holds twice each estimate, and `pad="auto"` pads those who
        under-estimate. A new or changed limit is recounted from real spend.
        """
        given = {"unit": unit, "period": period, "tz": tz, "max_hold": max_hold, "limits": limits}
        return self._set(path, False, cap=cap, pad=pad, enforce=enforce, alert_at=alert_at, **given)

    @operation
    def ensure(
        self,
        path: str,
        cap: Amount | None = None,
        *,
        unit: str | None = None,
        period: Period | None = None,
        tz: str | None = None,
        max_hold: Amount | None = None,
        limits: Sequence[Limit] = (),
        enforce: bool = True,
        alert_at: Thresholds = None,
        pad: Amount | None = None,
    ) -> Flow[Envelope]:
        """Like `set`, for start-up code: create the envelope if it is missing, never change it."""
        given = {"unit": unit, "period": period, "tz": tz, "max_hold": max_hold, "limits": limits}
        return self._set(path, True, cap=cap, pad=pad, enforce=enforce, alert_at=alert_at, **given)

    @operation
    def top_up(
        self,
        path: str,
        amount: Amount,
        *,
        reason: str | None = None,
        period: Period | UnsetType | None = UNSET,
        actor: str | None = None,
    ) -> Flow[None]:
        """Raise a cap for the current period only.

        It raises the envelope's own cap, unless `period` names another of its limits. With
        `actor`, it raises a per-actor limit for that actor.
        """
        yield from self._send(
            TopUp(
                parse_name(path, "path"),
                parse_amount(amount),
                maybe_note(reason, "reason"),
                "own" if period is UNSET else parse_period(period),
                None if actor is None else parse_actor(actor),
            )
        )

    @operation
    def get(self, path: str) -> Flow[Envelope]:
        """An envelope's settings. `status` gives its use."""
        return self._ask(GetEnvelope(parse_name(path, "path")))

    @operation
    def list(self, path: str | None = None) -> Flow[builtins.list[Envelope]]:
        """The settings of every envelope, or of those under `path`, parents first."""
        return self._ask(ListEnvelopes(maybe_path(path)))

    def _set(self, path: str, only_if_missing: bool, **given: Any) -> Flow[Envelope]:
        settings = parse_settings(path, **given)
        [change] = yield from self._send(SetEnvelopes((settings,), only_if_missing))
        return change.after


class Envelopes(EnvelopeCalls, Blocking):
    """Creates and changes envelopes."""


class AsyncEnvelopes(EnvelopeCalls, Awaiting):
    """Creates and changes envelopes."""
