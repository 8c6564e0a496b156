"""Fills the options of `@once` from the arguments of a call."""

import inspect
import re
from collections.abc import Callable, Mapping
from string import Formatter
from typing import Any, NamedTuple, TypeAlias

from earmark._values.names import quoted
from earmark.errors import Invalid

_ADDRESS = re.compile(r"<.* at 0x[0-9a-fA-F]+>")


class _Formatter(Formatter):
    def convert_field(self, value: Any, conversion: str | None) -> Any:
        if _holds_a_set(value):
            raise ValueError("a set's order differs in every process; pass a sorted list")
        return super().convert_field(value, conversion)


def _holds_a_set(value: object) -> bool:
    if isinstance(value, list | tuple | dict):
        return any(map(_holds_a_set, value.values() if isinstance(value, dict) else value))
    return isinstance(value, set | frozenset)


_formatter = _Formatter()


class Arguments(NamedTuple):
    positional: tuple[Any, ...]
    keywords: dict[str, Any]
    by_name: Mapping[str, Any]


Filler: TypeAlias = Callable[[Arguments], Any]


def bind(
    signature: inspect.Signature, positional: tuple[Any, ...], keywords: dict[str, Any]
) -> Arguments:
    bound = signature.bind(*positional, **keywords)
    bound.apply_defaults()
    return Arguments(positional, keywords, bound.kwargs | bound.arguments)


def filler(option: object, field: str, signature: inspect.Signature) -> Filler:
    """Raises now for a template that no call could fill."""
    if isinstance(option, str):
        return _template(option, field, signature)
    if isinstance(option, tuple | list):
        parts = [filler(part, field, signature) for part in option]
        return lambda arguments: tuple(part(arguments) for part in parts)
    if callable(option) and not isinstance(option, type):
        own = inspect.signature(option).parameters
        wanted = [name for name in own if name in signature.parameters]
        rest = (each for name, each in own.items() if name not in wanted)
        if all(each.default is not each.empty for each in rest) and _has_plain_parameters(option):
            return lambda arguments: option(**{name: arguments.by_name[name] for name in wanted})
        return lambda arguments: option(*arguments.positional, **arguments.keywords)
    return lambda arguments: option


def _has_plain_parameters(function: Callable[..., Any]) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return all(each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) for each in parameters)


def _template(text: str, field: str, signature: inspect.Signature) -> Filler:
    try:
        names = {
            re.split(r"[.\[]", name)[0]
            for _, name, _, _ in _formatter.parse(text)
            if name is not None
        }
    except ValueError as error:
        raise Invalid(f"The {field} {quoted(text)} is no template: {error}.", field=field) from None
    takes_any = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    if not takes_any and (unknown := names - set(signature.parameters)):
        raise Invalid(
            f"The {field} {quoted(text)} asks for {{{min(unknown)}}}, but the function's "
            f"arguments are: {', '.join(signature.parameters) or 'none'}.",
            field=field,
        )

    def fill(arguments: Arguments) -> str:
        try:
            filled = _formatter.vformat(text, (), arguments.by_name)
        except (LookupError, AttributeError, TypeError, ValueError) as error:
            raise Invalid(
                f"The {field} {quoted(text)} can't be filled from this call ({error!r}).",
                field=field,
            ) from None
        if _ADDRESS.search(filled):
            raise Invalid(
                f"The {field} {quoted(text)} would hold an object's address, which differs in "
                "every process. Use an attribute that names the job, such as {ticket.id}.",
                field=field,
            )
        return filled

    return fill
