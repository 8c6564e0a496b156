"""The kinds of value in a request. Each is read by the parser that the Python client uses."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, get_args

import msgspec

from earmark._values.amounts import amount_text, parse_amount
from earmark._values.names import (
    EVERYTHING,
    MAX_LABELS,
    MAX_NAME_BYTES,
    MAX_NOTE_BYTES,
    MAX_WORD_BYTES,
    maybe_note,
    parse_actor,
    parse_flag,
    parse_key,
    parse_labels,
    parse_name,
    parse_word,
    quoted,
)
from earmark._values.payloads import MAX_PAYLOAD_BYTES, to_json
from earmark._values.rates import parse_count_of_turns
from earmark._values.secrets import parse_header, parse_secret, parse_web_address
from earmark._values.times import SECOND, parse_duration, parse_lease, parse_moment, to_datetime
from earmark._wire.arguments import parse_choice, parse_count
from earmark.errors import Invalid

REQUIRED: Any = object()


def _same(value: Any) -> Any:
    return value


class Kind(NamedTuple):
    schema: dict[str, Any]
    read: Callable[[Any, str], Any]
    """From JSON, given the field's name for its message."""
    write: Callable[[Any], Any] = _same
    takes_null: bool = False
    """Otherwise null is like leaving the field out."""


class Field(NamedTuple):
    name: str
    kind: Kind
    default: Any = REQUIRED
    attribute: str | int | None = None
    """Where it goes, if that is not its name."""


def _text(most: int, example: str, least: int = 1) -> dict[str, Any]:
    return {"type": "string", "minLength": least, "maxLength": most, "examples": [example]}


def _seconds(micros: int) -> object:
    whole, rest = divmod(micros, SECOND)
    return f"{whole}.{rest:06d}" if rest else whole


def _or_everything(parse: Callable[[Any, str], str]) -> Callable[[Any, str], str]:
    return lambda value, field: value if value == EVERYTHING else parse(value, field)


def named(parse: Callable[[Any], Any]) -> Callable[[Any, str], Any]:
    """For a parser that has a name of its own for the field."""

    def read(value: Any, field: str) -> Any:
        try:
            return parse(value)
        except Invalid as error:
            raise Invalid(str(error), field=field) from None

    return read


_NUMBER = {"type": ["string", "number"], "examples": ["1800.50"]}
_LENGTH = {"type": ["string", "number"], "description": "Seconds, or such as 90s, 30m or 8h."}
_LENGTH |= {"examples": ["30m"]}

NAME = Kind(_text(MAX_NAME_BYTES, "proj-17"), parse_name)
NAME_OR_ALL = Kind(NAME.schema, _or_everything(parse_name))
KEY = Kind(_text(MAX_NAME_BYTES, "launch:batch-42"), parse_key)
WORD = Kind({"type": "string", "minLength": 1, "maxLength": MAX_WORD_BYTES}, parse_word)
ACTOR = Kind(_text(MAX_WORD_BYTES, "agent-a"), named(parse_actor))
ACTOR_OR_ALL = Kind(ACTOR.schema, _or_everything(ACTOR.read))
NOTE = Kind({"type": "string", "maxLength": MAX_NOTE_BYTES}, maybe_note)
FLAG = Kind({"type": "boolean"}, parse_flag)
AMOUNT = Kind(_NUMBER, parse_amount, amount_text)
SIGNED_AMOUNT = Kind(_NUMBER, partial(parse_amount, signed=True), amount_text)
TURNS = Kind(_NUMBER | {"examples": [1]}, parse_count_of_turns, amount_text)
DURATION = Kind(_LENGTH, parse_duration, _seconds)
DURATION_OR_0 = Kind(_LENGTH, partial(parse_duration, allow_zero=True), _seconds)
LEASE = Kind(_LENGTH, named(parse_lease), _seconds)
MOMENT = Kind({"type": "string", "format": "date-time"}, parse_moment, to_datetime)
SECRET = Kind({"type": "string", "format": "password", "minLength": 1}, parse_secret, str.__str__)
WEB_ADDRESS = Kind({"type": "string", "format": "uri"}, parse_web_address, str.__str__)
HEADER = Kind(_text(500, "Authorization: Bearer {secret}"), parse_header)
LABELS = Kind(
    {"type": "object", "additionalProperties": {"type": "string"}, "maxProperties": MAX_LABELS},
    named(parse_labels),
)


def count(least: int, most: int = 2**53) -> Kind:
    def read(value: Any, field: str) -> int:
        if parse_count(value, field, least=least) > most:
            raise Invalid(f"{field} is over the limit of {most:,}.", field=field)
        return int(value)

    return Kind({"type": "integer", "minimum": least, "maximum": most}, read)


def choice(literal: Any, *more: str) -> Kind:
    choices = (*get_args(literal), *more)
    return Kind({"type": "string", "enum": list(choices)}, partial(parse_choice, choices=choices))


def json_value(max_bytes: int = MAX_PAYLOAD_BYTES) -> Kind:
    schema = {"description": f"Any JSON value, up to {max_bytes:,} bytes."}
    return Kind(schema, partial(to_json, max_bytes=max_bytes), msgspec.Raw, takes_null=True)


def nullable(kind: Kind) -> Kind:
    """For a field where null says something that leaving it out doesn't."""
    return Kind(
        {"anyOf": [kind.schema, {"type": "null"}]},
        lambda value, field: None if value is None else kind.read(value, field),
        lambda value: None if value is None else kind.write(value),
        takes_null=True,
    )


def many(kind: Kind, most: int) -> Kind:
    def read(value: Any, field: str) -> tuple[Any, ...]:
        if not isinstance(value, list) or len(value) > most:
            raise Invalid(f"{field} must be a list of at most {most:,}.", field=field)
        return tuple(kind.read(each, field) for each in value)

    schema = {"type": "array", "items": kind.schema, "maxItems": most}
    return Kind(schema, read, lambda values: [kind.write(each) for each in values])


def shape(make: Callable[..., Any], *fields: Field) -> Kind:
    """An object. A field whose attribute is a number has that place in a tuple."""
    by_name = {each.name: each for each in fields}
    places = {each.name: each.name if each.attribute is None else each.attribute for each in fields}
    defaults = {places[f.name]: f.default for f in fields if f.default is not REQUIRED}

    def read(given: Any, field: str) -> Any:
        if not isinstance(given, dict):
            raise Invalid(f"{field} must be a JSON object.", field=field)
        values: dict[Any, Any] = defaults.copy()
        for name, value in given.items():
            if (known := by_name.get(name)) is None:
                takes = ", ".join(by_name) or "none"
                raise Invalid(
                    f"There is no field {quoted(name)}. It takes: {takes}.",
                    field=name[:MAX_WORD_BYTES],
                )
            if value is not None or known.kind.takes_null:
                values[places[name]] = known.kind.read(value, name)
        if len(values) < len(fields):
            name = next(name for name, place in places.items() if place not in values)
            raise Invalid(f"The field {name} is missing.", field=name)
        return tuple(values[at] for at in range(len(fields))) if make is tuple else make(**values)

    def write(whole: Any) -> dict[str, Any]:
        return {
            name: by_name[name].kind.write(value)
            for name, place in places.items()
            for value in [whole[place] if isinstance(place, int) else getattr(whole, place)]
            if value != by_name[name].default
        }

    schema = {
        "type": "object",
        "properties": {each.name: _with_default(each) for each in fields},
        "required": [each.name for each in fields if each.default is REQUIRED],
        "additionalProperties": False,
    }
    return Kind(schema, read, write)


def _with_default(field: Field) -> dict[str, Any]:
    if field.default is REQUIRED or not field.default:
        return field.kind.schema
    shown = msgspec.json.decode(msgspec.json.encode(field.kind.write(field.default)))
    return field.kind.schema | {"default": shown}
