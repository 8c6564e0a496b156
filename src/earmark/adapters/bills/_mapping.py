"""Reads the TOML file of rules that send lines to envelopes."""

from os import PathLike
from pathlib import Path

import msgspec

from earmark.adapters.bills._options import Rule
from earmark.errors import Invalid

_HOW = (
    'Under each [[rules]] heading, write tag = "team" or column = "Campaign", then equals = "ads" '
    'and envelope = "proj-17/ads".'
)


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    equals: str | int | bool | list[str | int]
    envelope: str
    column: str | None = None
    tag: str | None = None


class _Document(msgspec.Struct, forbid_unknown_fields=True):
    rules: list[_Entry]


def read_mapping(path: str | PathLike[str]) -> tuple[Rule, ...]:
    """The file's rules, in order. A list under `equals` makes one rule for each value."""
    try:
        entries = msgspec.toml.decode(Path(path).read_text("utf-8-sig"), type=_Document).rules
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror}.", field="mapping") from None
    except UnicodeDecodeError:
        raise Invalid(f"{path}: It is not UTF-8 text. Save it as UTF-8.", field="mapping") from None
    except msgspec.DecodeError as error:
        raise Invalid(f"{path}: {error}. {_HOW}", field="mapping") from None
    rules: list[Rule] = []
    for number, entry in enumerate(entries, 1):
        values = entry.equals if isinstance(entry.equals, list) else [entry.equals]
        try:
            rules += (
                Rule(equals=str(value), envelope=entry.envelope, column=entry.column, tag=entry.tag)
                for value in values
            )
        except Invalid as error:
            raise Invalid(f"{path}, rule {number}: {error}", field="mapping") from None
    return tuple(rules)
