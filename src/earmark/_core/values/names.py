"""Names, keys and free text, with their limits."""

import re
import reprlib
from collections.abc import Mapping
from functools import lru_cache

from earmark.errors import Invalid

EVERYTHING = "*"
MAX_NAME_BYTES = 1024
MAX_DEPTH = 64
MAX_WORD_BYTES = 200
MAX_DETAILS_BYTES = 100_000
MAX_NOTE_BYTES = 2000
MAX_LABELS = 32
SCRATCH = re.compile(r"earmark-drill-(\d{10})-[0-9a-f]{8}", re.ASCII)
"""A drill's namespace, with the second at which it began."""

# No store can keep NUL or a lone surrogate, and a name must stay on one line.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_short = reprlib.Repr()
_short.maxstring = _short.maxother = 60


def quoted(value: object) -> str:
    """A user's value, fit for a one-line message."""
    if isinstance(value, int) and value.bit_length() > 200:
        return "(a huge number)"
    return _short.repr(value)


def _text(value: object, field: str, max_bytes: int, banned: re.Pattern[str]) -> str:
    if not isinstance(value, str):
        raise Invalid(f"The {field} must be text, not {quoted(value)}.", field=field)
    if len(value) <= max_bytes and (found := banned.search(value)):
        raise Invalid(f"The {field} holds the character {found[0]!a}. Remove it.", field=field)
    if len(value) > max_bytes or len(value.encode()) > max_bytes:
        raise Invalid(
            f"The {field} is over the limit of {max_bytes:,} bytes. Shorten it.", field=field
        )
    return str.__str__(value)


def parse_word(value: object, field: str, max_bytes: int = MAX_WORD_BYTES) -> str:
    """One line of text that identifies something: an actor, a kind, a unit, an id."""
    word = _text(value, field, max_bytes, _UNPRINTABLE)
    if not word or word != word.strip():
        raise Invalid(
            f"The {field} {quoted(word)} must not be empty, or start or end with a space.",
            field=field,
        )
    return word


def maybe_word(value: object, field: str) -> str | None:
    return None if value is None else parse_word(value, field)


def parse_actor(value: object) -> str:
    if value == EVERYTHING:
        raise Invalid("'*' stands for every actor. Give this one a name.", field="actor")
    return parse_word(value, "actor")


def parse_key(value: object, field: str = "key") -> str:
    return parse_word(value, field, MAX_NAME_BYTES)


def maybe_key(value: object, field: str = "key") -> str | None:
    return None if value is None else parse_key(value, field)


def parse_name(value: object, field: str = "name") -> str:
    is_plain = type(value) is str and len(value) <= MAX_NAME_BYTES
    return _checked_name(value if is_plain else parse_key(value, field), field)


@lru_cache(maxsize=1024)
def _checked_name(text: str, field: str) -> str:
    name = parse_key(text, field)
    parts = name.split("/")
    if len(parts) > MAX_DEPTH:
        raise Invalid(
            f"The {field} is nested deeper than the limit of {MAX_DEPTH} levels.", field=field
        )
    for part in parts:
        if part in ("", ".", "..", EVERYTHING) or part != part.strip():
            raise Invalid(
                f"The {field} {quoted(name)} has the part {quoted(part)}. "
                "Write a path like proj-17/ads; it covers everything below it.",
                field=field,
            )
    return name


def maybe_note(value: object, field: str = "note") -> str | None:
    return None if value is None else _text(value, field, MAX_NOTE_BYTES, _UNSTORABLE)


def parse_details(value: object, field: str = "details") -> str:
    return _text(value, field, MAX_DETAILS_BYTES, _UNPRINTABLE)


def parse_labels(value: object) -> dict[str, str]:
    if value is None:
        return {}
    if not isinstance(value, Mapping) or len(value) > MAX_LABELS:
        raise Invalid(
            f"Labels must be a mapping of at most {MAX_LABELS} names to text.", field="labels"
        )
    return {
        parse_word(name, "label name"): _text(text, f"label {name}", MAX_WORD_BYTES, _UNPRINTABLE)
        for name, text in value.items()
    }


def parse_flag(value: object, field: str) -> bool:
    if not isinstance(value, bool):
        raise Invalid(f"{field} must be true or false, not {quoted(value)}.", field=field)
    return value


@lru_cache(maxsize=1024)
def prefixes(path: str) -> tuple[str, ...]:
    """`a`, `a/b` and `a/b/c` for `a/b/c`."""
    parts = path.split("/")
    return tuple("/".join(parts[: depth + 1]) for depth in range(len(parts)))


def key_prefixes(key: str) -> tuple[str, ...]:
    """`a`, `a:b` and `a:b/c` for `a:b/c`."""
    return (*(key[: cut.start()] for cut in re.finditer("[/:]", key)), key)


def root_of(path: str) -> str:
    return path.partition("/")[0]


def parent_of(path: str) -> str | None:
    return path.rpartition("/")[0] or None


def is_under(path: str, prefix: str) -> bool:
    """True for the prefix itself too, and never for `proj-170` under `proj-17`."""
    return path == prefix or path.startswith(prefix + "/")


def containing(text: str | None) -> str | None:
    """A pattern for `LIKE … ESCAPE '!'` that matches whatever has this text in it."""
    return text and f"%{re.sub('[!%_]', lambda found: '!' + found[0], text)}%"
