"""Launches EC2 instances under a metered hold, and reaps them: `pip install 'earmark[ec2]'`."""

import logging
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any, Literal

try:
    from botocore.exceptions import ClientError
except ModuleNotFoundError as missing:
    missing.add_note("earmark.adapters.ec2 needs an extra: pip install 'earmark[ec2]'")
    raise

from earmark._bills.options import HOLD_TAG
from earmark._client.flows import Flow, blocking
from earmark._client.metered.handles import AsyncMeteredHold, MeteredHandle, MeteredHold
from earmark._client.twins import async_driver
from earmark._rules.metered.granting import refuse_unless_running
from earmark._values.names import parse_word, quoted
from earmark._values.times import Duration, parse_duration
from earmark._wire.arguments import parse_choice
from earmark.errors import Invalid, Unavailable

__all__ = ["EC2"]

_log = logging.getLogger("earmark")


class EC2:
    """A launcher and a reaper for the account and region of a boto3 EC2 client.

    `name` is the reaper's, by default `ec2:REGION`; give each account its own. `action` "stop"
    keeps an instance and its disks. EC2 can take a while to list a new instance, so finding
    none counts as a stop only once the stop has been due for `patience`.
    """

    def __init__(
        self,
        client: Any,
        *,
        name: str | None = None,
        action: Literal["terminate", "stop"] = "terminate",
        patience: Duration = "3m",
    ) -> None:
        if not hasattr(client, "run_instances"):
            raise Invalid('EC2 takes a client from boto3.client("ec2").', field="client")
        self._client = client
        self.name = parse_word(f"ec2:{client.meta.region_name}" if name is None else name, "name")
        self._keeps = parse_choice(action, "action", ("terminate", "stop")) == "stop"
        length = parse_duration(patience, "patience", allow_zero=True)
        self._patience = timedelta(microseconds=length)

    def launch(self, hold: MeteredHold, **parameters: Any) -> list[str]:
        """`run_instances`, with the hold's id as token and tag. Returns the instances' ids.

        It launches one unless told otherwise, and the hold's rate must cover them all. Calling
        it again with the same parameters launches nothing more.
        """
        request = self._request(hold, parameters)
        return hold._link.run(self._launch(hold, request))

    async def alaunch(self, hold: AsyncMeteredHold, **parameters: Any) -> list[str]:
        """`launch` for asyncio."""
        request = self._request(hold, parameters)
        ids: list[str] = await async_driver()(hold._link, self._launch(hold, request))
        return ids

    def __call__(self, hold: MeteredHold | AsyncMeteredHold) -> bool:
        """Stop what carries the hold's tag. True once EC2 shows that none of it runs."""
        try:
            found = self._tagged(hold.id)
            if not found:
                return hold.read_at - hold.stop_at >= self._patience
            ended = ("terminated", "stopped") if self._keeps else ("terminated",)
            running = [id for id, state in found.items() if state not in ended]
            self._end([id for id in running if found[id] != "shutting-down"])
        except ClientError as error:
            # Its message can quote the request, so only the code is logged.
            code = quoted(error.response.get("Error", {}).get("Code"))
            _log.warning("EC2 answered %s with %s for %s.", error.operation_name, code, hold.id)
            raise
        return not running

    def _request(self, hold: MeteredHandle, parameters: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(hold, MeteredHandle):
            raise Invalid("launch takes a hold from `em.metered.reserve`.", field="hold")
        if hold.reaper != self.name:
            raise Invalid(
                f"The reaper of {hold.id} is {hold.reaper}, which would not find what {self.name} "
                f"launches. Reserve with reaper={self.name!r}.",
                field="reaper",
            )
        given = list(parameters.get("TagSpecifications", ()))
        keys = {tag.get("Key") for each in given for tag in each.get("Tags", ())}
        if "ClientToken" in parameters or HOLD_TAG in keys:
            raise Invalid(f"launch sets ClientToken and the tag {HOLD_TAG} itself. Leave them out.")
        others = [each for each in given if each.get("ResourceType") != "instance"]
        tags = [tag for each in given if each not in others for tag in each.get("Tags", ())]
        own = {"ResourceType": "instance", "Tags": [*tags, {"Key": HOLD_TAG, "Value": hold.id}]}
        counts = {"MinCount": 1, "MaxCount": parameters.get("MinCount", 1)}
        return counts | parameters | {"ClientToken": hold.id, "TagSpecifications": [*others, own]}

    def _launch(self, hold: MeteredHandle, request: dict[str, Any]) -> Flow[list[str]]:
        yield from hold._refresh()
        refuse_unless_running(hold._info)
        earlier, hold._may_have_launched = hold._may_have_launched, True
        try:
            reply = yield from blocking(partial(self._client.run_instances, **request))
        except Exception:
            hold._may_have_launched = earlier  # What this error proves is the caller's to say.
            raise
        ids = [instance["InstanceId"] for instance in reply["Instances"]]
        with suppress(Unavailable):  # The tag is set, so the reaper will find them.
            yield from hold._refresh()
        if hold.state != "running":
            # The reaper may have looked before these existed, and won't look again.
            yield partial(self._end, ids)
            refuse_unless_running(hold._info)
        return ids

    def _tagged(self, id: str) -> dict[str, str]:
        filters = [{"Name": f"tag:{HOLD_TAG}", "Values": [id]}]
        return {
            instance["InstanceId"]: instance["State"]["Name"]
            for page in self._client.get_paginator("describe_instances").paginate(Filters=filters)
            for reservation in page["Reservations"]
            for instance in reservation["Instances"]
        }

    def _end(self, ids: list[str]) -> None:
        """One by one, since EC2 refuses a whole request for one protected instance."""
        end = self._client.stop_instances if self._keeps else self._client.terminate_instances
        refusals = []
        for id in ids:
            try:
                end(InstanceIds=[id])
            except ClientError as refusal:
                refusals.append(refusal)
        if refusals:
            raise refusals[0]
