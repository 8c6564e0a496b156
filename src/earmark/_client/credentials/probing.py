"""Asks a provider whether a key works."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from earmark._client.flows import Call, Flow, NeverCalled, blocking
from earmark._results.access import CredentialInfo, Health
from earmark.errors import Invalid

_ANSWER_SECONDS = 10


def ask_provider(
    info: CredentialInfo, secret: str, probe: Callable[[str], Any] | None
) -> Flow[tuple[Health, str | None]]:
    """The verdict and, if it could not tell, why. An error's message may hold the key."""
    try:
        if probe is None:
            return (yield from blocking(partial(_over_http, info, secret)))
        works = yield Call(probe, (secret,))
    except NeverCalled as why:
        raise Invalid(str(why), field="probe") from None
    except Exception as error:
        return "unverified", f"the probe raised {type(error).__name__[:100]}"
    if not isinstance(works, bool):
        return "unverified", "the probe returned neither True nor False"
    return "working" if works else "dead", None


def _over_http(info: CredentialInfo, secret: str) -> tuple[Health, str | None]:
    import httpx2

    if not re.fullmatch(r"[!-~]([ -~]*[!-~])?", secret):  # The HTTP library would log it.
        return "unverified", "the key has a line break or another character that no header takes"
    name, _, value = info.header.partition(":")

    def status(headers: dict[str, str]) -> int:
        url = info.probe_url or ""
        with httpx2.stream("GET", url, headers=headers, timeout=_ANSWER_SECONDS) as reply:
            return reply.status_code

    with_key = status({name: value.strip().replace("{secret}", secret)})
    if with_key == 401:
        return "dead", None
    if not 200 <= with_key < 300:
        return "unverified", f"the provider answered {with_key}"
    if 200 <= status({}) < 300:
        return "unverified", "the probe's address also answers without a key"
    return "working", None
