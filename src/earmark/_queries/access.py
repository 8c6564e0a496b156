"""Look-ups and lists of tokens, credentials and webhooks."""

from itertools import islice

from msgspec import Struct

from earmark._results.access import CredentialInfo, Token, Webhook
from earmark._rules.base import Listing, Lookup, Query, Tx
from earmark._rules.credentials.rows import (
    CredentialRow,
    credential_info,
    find_credential,
    find_secret,
    opened,
)
from earmark._rules.tokens import AllTokens, find_token, narrow_token, token_info
from earmark._rules.webhooks import AllWebhooks
from earmark.errors import Invalid


class GetToken(Query[Token], frozen=True):
    id: str | None
    """None for the caller's own."""


class ListTokens(Listing[list[Token]], frozen=True):
    actor: str | None
    limit: int | None

    @staticmethod
    def position(item: Token) -> str:
        return item.id


class GetCredential(Query[CredentialInfo], frozen=True):
    name: str


class ListCredentials(Listing[list[CredentialInfo]], frozen=True):
    prefix: str | None
    limit: int | None = None


class Revealed(Struct, frozen=True):
    version: int
    secret: str

    def __repr__(self) -> str:
        return f"<Version {self.version}>"


class RevealSecret(Query[Revealed], frozen=True):
    """For whoever probes or revokes a key at its provider."""

    name: str
    version: int | None


class ListWebhooks(Query[list[Webhook]], frozen=True):
    pass


class _Credentials(Lookup[CredentialRow], frozen=True):
    sql_name = "credential_list"
    returns = CredentialRow

    prefix: str | None
    after: str | None
    most: int | None


def get_token(query: GetToken, tx: Tx) -> Token:
    if (id := query.id or tx.token_id) is None:
        raise Invalid("A direct connection has no token, and all rights. Name one.", field="id")
    return token_info(tx, find_token(tx, id))


def list_tokens(query: ListTokens, tx: Tx) -> list[Token]:
    rows = list(tx.stream(AllTokens(query.actor, query.after)))
    if own := narrow_token(tx):
        rows = [row for row in rows if own.id in (row.id, *row.ancestors)]
    return [token_info(tx, row) for row in islice(rows, query.limit)]


def get_credential(query: GetCredential, tx: Tx) -> CredentialInfo:
    return credential_info(tx, find_credential(tx, query.name))


def list_credentials(query: ListCredentials, tx: Tx) -> list[CredentialInfo]:
    rows = list(tx.stream(_Credentials(query.prefix, query.after, query.limit)))
    return [credential_info(tx, row) for row in rows]


def reveal_secret(query: RevealSecret, tx: Tx) -> Revealed:
    secret = find_secret(tx, find_credential(tx, query.name), query.version)
    return Revealed(secret.version, opened(tx, secret))


def list_webhooks(query: ListWebhooks, tx: Tx) -> list[Webhook]:
    return [row.info() for row in tx.scan(AllWebhooks())]
