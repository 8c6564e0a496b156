"""`earmark credentials`"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated

from cyclopts import Parameter

from earmark._cli.connecting import now, open_ledger
from earmark._cli.failures import CHECK_FOUND_SOMETHING
from earmark._cli.key_programs import prober, revoker
from earmark._cli.options import DEFAULTS, Common, Words
from earmark._cli.output import show
from earmark._cli.secret_input import read_secret
from earmark._cli.terminal import Line, Part, table, text
from earmark._results.access import CredentialInfo, SecretVersion
from earmark._values.names import parse_name
from earmark._words.wording import ago, moment
from earmark.errors import InProgress, Invalid

_Name = Annotated[str, Parameter(help="The credential, such as mailer.")]
_ProbeWith = Annotated[
    str | None,
    Parameter(
        metavar="COMMAND",
        help="Probe with this in place of the probe URL. It gets the key on stdin, and exits with "
        "0 if the provider accepts it or 3 if it rejects it.",
    ),
]
_RevokeWith = Annotated[
    str | None,
    Parameter(
        metavar="COMMAND",
        help="Ends the old key at the provider. It gets that key on stdin, and exits with 0.",
    ),
]
_Wait = Annotated[
    str, Parameter(metavar="DURATION", help="How long old leases get to end. Defaults to 5m.")
]
_STYLES = {"working": "green", "unverified": "yellow", "dead": "bold red"}
_STILL_VALID = "An erased key works at the provider until you end it there."


def put(
    name: _Name,
    /,
    *,
    probe_url: Annotated[str | None, Parameter(metavar="URL")] = None,
    header: Words = None,
    common: Common = DEFAULTS,
) -> None:
    """Store a provider's key from stdin or a hidden prompt, and lend it from now on.

    A lent key can spend outside any budget. To replace one that is in use, `rotate` is safer.

    Args:
        probe_url: A GET there answers 2xx with a good key, and 401 with a bad one.
        header: How a probe sends the key. Defaults to 'Authorization: Bearer {secret}'.
    """
    secret = read_secret(f"key for {parse_name(name)}")
    with open_ledger(common, create=True) as em:
        info = em.credentials.put(name, secret, probe_url=probe_url, header=header)
    lines = [
        f"Stored version {info.version} of {name}. It is unverified until "
        f"`earmark credentials probe {name}`."
    ]
    if any(each.state == "retiring" for each in info.versions):
        lines += [f"End the key that it replaces with `earmark credentials retire {name}`."]
    show(common, info, lines)


def list_credentials(prefix: str | None = None, /, *, common: Common = DEFAULTS) -> None:
    """List the credentials, with what the last probe found. No key is shown.

    Args:
        prefix: Only this name and those below it.
    """
    with open_ledger(common) as em:
        found = em.credentials.list(prefix)
    lines = table(["Name", "Version", "Health", "Lent to"], (_cells(one, now(em)) for one in found))
    show(common, found, lines if found else "No such credentials.")


def show_credential(name: _Name, /, *, common: Common = DEFAULTS) -> None:
    """Show a credential's versions, their health and their borrowers. No key is shown."""
    with open_ledger(common) as em:
        info = em.credentials.get(name)
    show(common, info, _described(info, now(em)))


def probe(
    name: _Name, /, *, probe_with: _ProbeWith = None, common: Common = DEFAULTS
) -> int | None:
    """Ask the provider whether the current key works. The exit status is 1 unless it does."""
    program = prober(probe_with)
    with open_ledger(common) as em, _naming_options():
        found = em.credentials.probe(name, program)
    show(common, found, found.message)
    return None if found.health == "working" else CHECK_FOUND_SOMETHING


def rotate(
    name: _Name,
    /,
    *,
    probe_with: _ProbeWith = None,
    revoke_with: _RevokeWith = None,
    wait: _Wait = "5m",
    common: Common = DEFAULTS,
) -> None:
    """Replace a key, from stdin or a hidden prompt, without giving any agent a 401.

    It probes the new key, lends it from then on, waits for the old leases, and then revokes. The
    exit status is 3 if the probe doesn't find it working, and 5 if `retire` has to finish the job.
    """
    probe, revoke = prober(probe_with), revoker(revoke_with, name)
    secret = read_secret(f"new key for {parse_name(name)}")
    with open_ledger(common) as em, _naming_options(revoke_with):
        info = em.credentials.rotate(name, secret, probe=probe, revoke=revoke, wait=wait)
    news = f"Rotated {name} to version {info.version}, which the provider accepts."
    show(common, info, [news, _retired(name, revoke_with)])


def retire(
    name: _Name,
    /,
    *,
    revoke_with: _RevokeWith = None,
    wait: _Wait = "5m",
    common: Common = DEFAULTS,
) -> None:
    """Finish a rotation: revoke each replaced key once its leases have ended."""
    revoke = revoker(revoke_with, name)
    with open_ledger(common) as em, _naming_options(revoke_with):
        info = em.credentials.retire(name, revoke=revoke, wait=wait)
    show(common, info, _retired(name, revoke_with))


def revoke(
    name: _Name,
    version: int | None = None,
    /,
    *,
    common: Common = DEFAULTS,
) -> None:
    """Erase a key at once, even while it is lent. End it at the provider too.

    Args:
        version: Defaults to the current one.
    """
    with open_ledger(common) as em:
        info = em.credentials.revoke(name, version)
    lines = [f"Erased {f'version {version}' if version else 'the current key'} of {name}."]
    if info.version is None:
        lines += [f"Agents get none until `earmark credentials put {name}`."]
    show(common, info, [*lines, _STILL_VALID])


@contextmanager
def _naming_options(revoke_with: str | None = None) -> Iterator[None]:
    try:
        yield
    except InProgress as error:
        if revoke_with is None:
            raise
        # Without it, `retire` would erase a key that still works.
        raise InProgress(f"{error} Pass the same --revoke-with.") from None
    except Invalid as error:
        if error.field != "probe":
            raise
        raise Invalid(
            f"{error} Those are `credentials put --probe-url` and --probe-with.", field="probe"
        ) from None


def _retired(name: str, revoke_with: str | None) -> str:
    news = f"No replaced key of {name} is left."
    return news if revoke_with else f"{news} {_STILL_VALID}"


def _health(of: CredentialInfo | SecretVersion, now: datetime) -> Part:
    probed = f", probed {ago(of.probed_at, now)}" if of.probed_at else ""
    return text((of.health, _STYLES[of.health]), probed)


def _cells(info: CredentialInfo, now: datetime) -> list[Part]:
    borrowers = ", ".join(sorted({actor for each in info.versions for actor in each.borrowers}))
    if info.version is None:
        return [info.name, "-", ("revoked", "dim"), borrowers]
    return [info.name, str(info.version), _health(info, now), borrowers]


def _described(info: CredentialInfo, now: datetime) -> Iterator[Line]:
    lent = "has no key to lend" if info.version is None else f"lends version {info.version}"
    yield text((info.name, "bold"), f" {lent}.")
    if info.probe_url:
        yield f"A probe sends GET {info.probe_url} with {info.header}", "dim"
    for each in info.versions:
        health = () if each.state == "revoked" else (": ", _health(each, now))
        yield text(f"Version {each.version} is {each.state}", *health)
        yield f"  stored by {each.stored_by} at {moment(each.stored_at, now)}", "dim"
        if each.ended_at:
            yield f"  {each.ended} by {each.ended_by} at {moment(each.ended_at, now)}", "dim"
        if each.remark:
            yield f"  {each.remark}", "yellow"
        if each.borrowers:
            yield f"  lent to {', '.join(each.borrowers)}"
