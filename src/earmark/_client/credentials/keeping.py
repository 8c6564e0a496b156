"""`em.credentials`"""

from __future__ import annotations

import builtins
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from earmark._client.credentials.probing import ask_provider
from earmark._client.flows import Call, Flow, NeverCalled
from earmark._client.patience import parse_wait
from earmark._client.twins import Acting, Awaiting, Blocking, operation
from earmark._queries.access import GetCredential, ListCredentials, RevealSecret
from earmark._results.access import CredentialInfo, Probe
from earmark._rules.credentials.versions import (
    NoteProbe,
    RevokeSecret,
    StoreSecret,
    SwitchSecret,
    still_lent,
)
from earmark._values.names import parse_name
from earmark._values.secrets import parse_header, parse_secret, parse_web_address
from earmark._values.times import Duration
from earmark._wire.arguments import maybe_count, maybe_path, parse_function
from earmark.errors import EarmarkError, Invalid, NotFound, Outdated, Unavailable

_OnKey = Callable[[str], Any]


class CredentialCalls(Acting):
    @operation
    def put(
        self, name: str, secret: str, *, probe_url: str | None = None, header: str | None = None
    ) -> Flow[CredentialInfo]:
        """Store a key, encrypted, and lend it from now on. It is unverified until it is probed.

        A probe sends GET to `probe_url` with `header`, by default "Authorization: Bearer
        {secret}". To replace a key that is in use, `rotate` is safer.
        """
        url = None if probe_url is None else parse_web_address(probe_url, "probe_url")
        how = None if header is None else parse_header(header)
        return self._send(StoreSecret(parse_name(name), parse_secret(secret), False, url, how))

    @operation
    def probe(self, name: str, probe: _OnKey | None = None) -> Flow[Probe]:
        """Ask the provider whether the current key works, and record what it says.

        `probe(secret)` returns True or False, in place of the request to `probe_url`. A timeout
        or any status but 2xx and 401 means "could not tell", and leaves what was known.
        """
        return (yield from self._probe((yield from self._probeable(name, probe)), None, probe))

    @operation
    def rotate(
        self,
        name: str,
        secret: str,
        *,
        probe: _OnKey | None = None,
        revoke: _OnKey | None = None,
        wait: Duration = "5m",
    ) -> Flow[CredentialInfo]:
        """Probe a new key, lend it from now on, wait for the old leases to end, and then revoke.

        Raises `Outdated` and switches nothing unless the probe finds it working.
        `revoke(old_secret)` ends the old key at the provider. If leases outlast `wait`, it raises
        `InProgress`, and `retire` finishes the job.
        """
        new, patience = parse_secret(secret), parse_wait(wait)
        if revoke is not None:
            parse_function(revoke, "revoke")
        yield from self._probeable(name, probe)
        if (yield from self._is_current(name, new)):  # A rotation that is tried again.
            return (yield from self._retire(name, revoke, patience))
        info = yield from self._send(StoreSecret(name, new, staged=True))
        staged = info.versions[0].version
        try:
            found = yield from self._probe(info, staged, probe)
            if found.health != "working":
                raise Outdated(f"{found.message} The old key stays in use.", name=name)
            yield from self._send(SwitchSecret(name, staged))
        except EarmarkError as error:
            if not isinstance(error, Unavailable):  # Then the switch may have landed.
                yield from self._send(RevokeSecret(name, staged))
            raise
        return (yield from self._retire(name, revoke, patience))

    @operation
    def retire(
        self, name: str, *, revoke: _OnKey | None = None, wait: Duration = "5m"
    ) -> Flow[CredentialInfo]:
        """The last step of `rotate`: revoke each replaced key once its leases have ended."""
        if revoke is not None:
            parse_function(revoke, "revoke")
        return self._retire(parse_name(name), revoke, parse_wait(wait))

    @operation
    def revoke(self, name: str, version: int | None = None) -> Flow[CredentialInfo]:
        """Erase a key at once, by default the current one. End it at the provider too."""
        return self._send(RevokeSecret(parse_name(name), maybe_count(version, "version")))

    @operation
    def get(self, name: str) -> Flow[CredentialInfo]:
        """A credential's versions, health and borrowers, without its keys."""
        return self._ask(GetCredential(parse_name(name)))

    @operation
    def list(self, prefix: str | None = None) -> Flow[builtins.list[CredentialInfo]]:
        """The credentials under `prefix`, without their keys."""
        return self._ask(ListCredentials(maybe_path(prefix)))

    def _probeable(self, name: str, probe: _OnKey | None) -> Flow[CredentialInfo]:
        if probe is not None:
            parse_function(probe, "probe")
        info = yield from self._ask(GetCredential(parse_name(name)))
        if probe is None and info.probe_url is None:
            raise Invalid(
                f"Nothing says how to probe {name}. Store it with a probe URL, or pass a probe.",
                field="probe",
            )
        return info

    def _probe(
        self, info: CredentialInfo, version: int | None, probe: _OnKey | None
    ) -> Flow[Probe]:
        key = yield from self._ask(RevealSecret(info.name, version))
        health, remark = yield from ask_provider(info, key.secret, probe)
        yield from self._send(NoteProbe(info.name, key.version, health, remark))
        which = f"version {key.version} of {info.name}"
        message = {
            "working": f"The provider accepts {which}.",
            "dead": f"The provider rejects {which}.",
            "unverified": f"Could not tell whether {which} works: {remark}.",
        }
        return Probe(info.name, key.version, health, message[health])

    def _retire(self, name: str, revoke: _OnKey | None, wait: int) -> Flow[CredentialInfo]:
        patience = self._patience(wait)
        while True:
            info = yield from self._ask(GetCredential(name))
            old = [each for each in info.versions if each.state == "retiring"]
            if not old:
                return info
            # A retiring key is lent no more, so one that is free stays free.
            if free := next((each for each in old if not each.borrowers), None):
                yield from self._end(name, free.version, revoke)
            elif patience.is_spent:
                raise still_lent(name, old[0].version, [*old[0].borrowers])
            else:
                yield from patience.pause(None)

    def _is_current(self, name: str, secret: str) -> Flow[bool]:
        version = (yield from self._ask(GetCredential(name))).version
        with suppress(NotFound):
            if version is not None:
                return (yield from self._ask(RevealSecret(name, version))).secret == secret
        return False

    def _end(self, name: str, version: int, revoke: _OnKey | None) -> Flow[None]:
        if revoke is not None:
            # The provider comes first: once the key is erased here, nobody could name it there.
            try:
                key = yield from self._ask(RevealSecret(name, version))
            except NotFound:
                return  # Another rotation has just ended it.
            try:
                if not (yield from self._is_current(name, key.secret)):
                    yield Call(revoke, (key.secret,))
            except NeverCalled as why:
                raise Invalid(str(why), field="revoke") from None
        yield from self._send(RevokeSecret(name, version, only_if_unused=True))


class Credentials(CredentialCalls, Blocking):
    """Stores, probes and rotates providers' keys."""


class AsyncCredentials(CredentialCalls, Awaiting):
    """Stores, probes and rotates providers' keys."""
