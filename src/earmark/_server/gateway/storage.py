"""All agents share one account at the provider, so each may refer only to what it was sent."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from earmark._values.names import quoted
from earmark.adapters.meter._prompts import objects
from earmark.errors import Forbidden

MAX_IDS = 100_000

_ID_FIELDS = frozenset({
    "previous_response_id", "comparison_response_id", "previous_message_id", "continuation_id",
    "file_id", "file_ids", "vector_store_ids", "container_id", "skill_id", "tunnel_id", "video_id",
    "conversation", "container",
})  # fmt: skip
_FIELDS_WITH_AN_ID = ("conversation", "container", "prompt", "audio")
_NOT_LOOKED_UP = frozenset({
    "parameters", "input_schema", "output_schema", "schema", "input_examples", "arguments",
    "metadata", "annotations", "citations",
})  # fmt: skip
_SUBSTANCE = ("content", "arguments", "input", "output", "action", "encrypted_content")


class Owners:
    """The ids of one upstream's latest replies. One that is forgotten is nobody's."""

    def __init__(self) -> None:
        self._actors: OrderedDict[str, str] = OrderedDict()

    def note(self, reply: dict[str, Any], actor: str) -> None:
        said = [each.get("message") for each in objects(reply.get("choices"))]
        sounds = [each.get("audio") for each in objects(said)]
        for part in (reply, *objects(reply.get("output")), *objects(sounds)):
            # Compaction hands input back, under ids that the agent chose.
            is_echo = reply.get("object") == "response.compaction" and "role" in part
            if isinstance(id := part.get("id"), str) and not is_echo:
                self._actors.setdefault(id, actor)
        while len(self._actors) > MAX_IDS:
            self._actors.popitem(last=False)

    def check(self, fields: dict[str, Any], actor: str) -> None:
        for field, id in _references(fields):
            if not isinstance(id, str) or self._actors.get(id) != actor:
                raise Forbidden(
                    f"The {field} {quoted(id)} is not from a recent reply to you, and what the "
                    "provider stores may be another agent's. Send the content itself, or ask the "
                    "gateway's operator for shared_storage."
                )
            self._actors.move_to_end(id)


def _references(fields: dict[str, Any]) -> Iterator[tuple[str, object]]:
    for item in objects(fields.get("input")):
        if item.get("id") is not None and not _stands_alone(item):
            yield "item", item["id"]
    pending = [fields]
    while pending:
        outer = pending.pop()
        for name, value in outer.items():
            if isinstance(value, dict):
                if name in _FIELDS_WITH_AN_ID and value.get("id") is not None:
                    yield name, value["id"]
            elif name in _ID_FIELDS and value is not None:
                yield from ((name, id) for id in (value if isinstance(value, list) else [value]))
            is_tools_input = name == "input" and outer is not fields
            if isinstance(value, dict | list) and name not in _NOT_LOOKED_UP and not is_tools_input:
                pending += objects(value)


def _stands_alone(item: dict[str, Any]) -> bool:
    """If not, the provider fills it in from its id."""
    kind = item.get("type") or ("message" if "role" in item else "item_reference")
    if kind in ("item_reference", "image_generation_call"):
        return False
    needed = ("encrypted_content",) if kind == "reasoning" else _SUBSTANCE
    return any(item.get(name) for name in needed)
