"""A short name for a value."""

from hashlib import blake2b

import msgspec


def json_digest(value: object) -> str:
    """The same whatever the order of a dict's keys. Ledgers store it, so it must never change."""
    return blake2b(msgspec.json.encode(value, order="sorted"), digest_size=16).hexdigest()
