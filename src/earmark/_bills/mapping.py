"""Reads the TOML file of rules that send lines to envelopes."""

from pathlib import Path

import msgspec

from earmark._values.names import is_under, parse_name, quoted
from earmark.errors import Invalid

_HOW = (
    'Under each [[rules]] heading, write tag = "team" or column = "Campaign", then equals = "ads" '
    'and envelope = "proj-17/ads".'
)


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Lines whose `column`, or whose `tag`, equals a value belong to `envelope`."""

    equals: str | int | bool | list[str | int]
    envelope: str
    column: str | None = None
    tag: str | None = None

    @property
    def values(self) -> list[str]:
        return list(map(str, self.equals if isinstance(self.equals, list) else [self.equals]))


class _Document(msgspec.Struct, forbid_unknown_fields=True):
    rules: tuple[Rule, ...]


def read_mapping(path: Path, under: str) -> tuple[Rule, ...]:
    try:
        rules = msgspec.toml.decode(path.read_text("utf-8-sig"), type=_Document).rules
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror}.", field="mapping") from None
    except UnicodeDecodeError:
        raise Invalid(f"{path}: It is not UTF-8 text. Save it as UTF-8.", field="mapping") from None
    except msgspec.DecodeError as error:
        raise Invalid(f"{path}: {error}. {_HOW}", field="mapping") from None
    for number, rule in enumerate(rules, 1):
        try:
            _check(rule, under)
        except Invalid as error:
            raise Invalid(f"{path}, rule {number}: {error}", field="mapping") from None
    return rules


def _check(rule: Rule, under: str) -> None:
    if bool(rule.column) == bool(rule.tag):
        raise Invalid("A rule needs either a column or a tag.")
    if not rule.values:
        raise Invalid("Its list under equals is empty.")
    if not is_under(parse_name(rule.envelope, "envelope"), under):
        raise Invalid(
            f"It sends lines to {quoted(rule.envelope)}, which is not under {under}. "
            "Write the whole path, or pass an --envelope above both."
        )
