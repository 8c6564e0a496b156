"""The operations on tokens, credentials and webhooks."""

import re
from typing import Any

from earmark._queries import access
from earmark._results.access import Health
from earmark._rules import tokens, webhooks
from earmark._rules.credentials import loans, refreshing, versions
from earmark._values.scopes import MAX_PERMISSIONS, parse_permissions
from earmark._values.secrets import parse_secret, signing_key
from earmark._values.times import SECOND
from earmark._wire.kinds import (
    ACTOR,
    DURATION,
    FLAG,
    HEADER,
    KEY,
    LEASE,
    NAME,
    NOTE,
    SECRET,
    WEB_ADDRESS,
    WORD,
    Field,
    Kind,
    choice,
    count,
    many,
)
from earmark._wire.routes import ID, PREFIX, listing, route
from earmark.errors import Invalid

_SHA_256 = "^[0-9a-f]{64}$"


def _digest(value: Any, field: str) -> str:
    if not isinstance(value, str) or not re.fullmatch(_SHA_256, value):
        raise Invalid(f"The {field} is a token's SHA-256, in lower-case hex.", field=field)
    return value


def _signing_secret(value: Any, field: str) -> str:
    signing_key(value)
    return parse_secret(value)


_PERMISSION = Kind(KEY.schema | {"examples": ["spend:proj-17"]}, KEY.read)
_ALLOW = Kind(many(_PERMISSION, MAX_PERMISSIONS).schema, lambda given, _: parse_permissions(given))
_DIGEST = Kind(
    {
        "type": "string",
        "pattern": _SHA_256,
        "description": "Of a token that you made up yourself, so that it never travels.",
    },
    _digest,
)
_NAME = Field("name", NAME)
_VERSION = Field("version", count(1, 2**31))
_SOME_VERSION = Field("version", count(1, 2**31), None)
_LEASE = Field("lease", LEASE, 60 * SECOND)
_REFRESHER = Field("refresher", WORD)

# fmt: off
ROUTES = (
    route("tokens/create", tokens.CreateToken, "Make a token. Its secret is shown only now.",
        Field("actor", ACTOR), Field("allow", _ALLOW), Field("ttl", DURATION, None),
        Field("note", NOTE, None), Field("digest", _DIGEST, "")),
    route("tokens/revoke", tokens.RevokeToken, "End a token, and all that were minted from it.",
        ID),
    route("tokens/get", access.GetToken, "What a token can do. Without `id`, your own.",
        Field("id", WORD, None)),
    listing("tokens/list", access.ListTokens, "Tokens, without their secrets.",
        Field("actor", WORD, None)),

    route("credentials/borrow", loans.Borrow, "Lease the current key.", _NAME, _LEASE),
    route("credentials/renew", loans.RenewLoan, "Renew a lease.", _NAME, ID),
    route("credentials/return", loans.ReturnLoan, "End a lease.", _NAME, ID),
    route("credentials/rejected", loans.ReportRejection, "Report a 401, and learn its cause.",
        _NAME, _VERSION),
    route("credentials/start-refresh", refreshing.StartRefresh,
        "Become the one who trades in a single-use token, or wait.",
        _NAME, _VERSION, _REFRESHER, _LEASE),
    route("credentials/renew-refresh", refreshing.RenewRefresh, "Renew that turn.",
        _NAME, _REFRESHER, _LEASE),
    route("credentials/end-refresh", refreshing.EndRefresh, "Store the token that you got.",
        _NAME, _REFRESHER, Field("secret", SECRET, None), Field("unused", FLAG, False)),
    route("credentials/put", versions.StoreSecret, "Store a key as the next version.",
        _NAME, Field("secret", SECRET), Field("staged", FLAG, False),
        Field("probe_url", WEB_ADDRESS, None), Field("header", HEADER, None)),
    route("credentials/note-probe", versions.NoteProbe, "Record what the provider said of a key.",
        _NAME, _VERSION, Field("health", choice(Health)), Field("remark", WORD, None)),
    route("credentials/switch", versions.SwitchSecret, "Lend a staged, working key from now on.",
        _NAME, _VERSION),
    route("credentials/revoke", versions.RevokeSecret, "Erase a key.",
        _NAME, _SOME_VERSION, Field("only_if_unused", FLAG, False)),
    route("credentials/reveal", access.RevealSecret, "A key, for whoever probes or revokes it.",
        _NAME, _SOME_VERSION),
    route("credentials/get", access.GetCredential, "A credential, without its keys.", _NAME),
    listing("credentials/list", access.ListCredentials, "Credentials, by name.", PREFIX),

    route("webhooks/set", webhooks.SetWebhook, "Send alerts to an address.",
        _NAME, Field("url", WEB_ADDRESS),
        Field("secret", Kind(SECRET.schema, _signing_secret, SECRET.write)),
        Field("slack", FLAG, False)),
    route("webhooks/remove", webhooks.RemoveWebhook, "Stop sending alerts there.", _NAME),
    route("webhooks/test", webhooks.RaiseTestAlert, "Raise an alert that means nothing."),
    route("webhooks/list", access.ListWebhooks, "Where alerts go, and how that is going."),
)
# fmt: on
