"""What callers get back about tokens, credentials and webhooks."""

from datetime import datetime
from typing import Literal, TypeAlias

from msgspec import Struct

Health: TypeAlias = Literal["working", "unverified", "dead"]
SecretState: TypeAlias = Literal["staged", "current", "retiring", "revoked"]
Ending: TypeAlias = Literal["rotated", "refreshed", "revoked"]


class Token(Struct, frozen=True):
    """`reach` says in words what it can do. `token` is set only when it is made."""

    id: str
    actor: str
    allow: tuple[str, ...]
    state: Literal["active", "expired", "revoked"]
    note: str | None
    parent: str | None
    created_by: str
    created_at: datetime
    expires_at: datetime | None
    reach: list[str]
    token: str | None = None

    def __repr__(self) -> str:
        return f"<Token {self.id} of {self.actor}: {', '.join(self.allow)}; {self.state}>"


class SecretVersion(Struct, frozen=True):
    """One key of a credential. `health` is what the probe at `probed_at` found."""

    version: int
    state: SecretState
    health: Health
    probed_at: datetime | None
    remark: str | None
    """Why the latest probe could not tell, or who has had a 401 since."""
    stored_by: str
    stored_at: datetime
    ended: Ending | None
    ended_by: str | None
    ended_at: datetime | None
    borrowers: tuple[str, ...]


class CredentialInfo(Struct, frozen=True):
    """A provider's key, without the key. `version` is the one that new leases get."""

    name: str
    version: int | None
    health: Health
    probed_at: datetime | None
    probe_url: str | None
    header: str
    versions: list[SecretVersion]
    """The latest ones, newest first."""


class Probe(Struct, frozen=True):
    """What a provider said about a key just now. "unverified" means: could not tell."""

    name: str
    version: int
    health: Health
    message: str


class Rejection(Struct, frozen=True):
    """Why a key may have got a 401. If it wasn't `replaced`, asking again won't help."""

    name: str
    version: int
    replaced: bool
    ended: Ending | None
    ended_by: str | None
    ended_at: datetime | None
    message: str


class Webhook(Struct, frozen=True):
    """Where alerts go. Only the host shows, as a path may be a secret. `secret` shows once."""

    name: str
    host: str
    slack: bool
    cursor: int
    failures: int
    last_failure: str | None
    delivered_at: datetime | None
    secret: str | None = None

    def __repr__(self) -> str:
        return f"<Webhook {self.name} to {self.host}>"
