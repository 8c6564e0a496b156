"""Bounds the input of a request from what it shows, and finds what has no bound.

No token is shorter than a byte, and the JSON around a message is longer than the markers that
the provider puts around it. So the size of the body bounds its text, with no tokenizer.
"""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, json

from earmark._values.names import quoted
from earmark.adapters.meter._routes import COMPACTION, EMBEDDINGS, Api

# Tokens that a provider adds for the request, for using tools or a schema, and for each tool
# whose definition it supplies. Each is well above the figures that the providers give.
_PREAMBLE_TOKENS = 100
_TOOL_PREAMBLE_TOKENS = 1_000
_BUILT_IN_TOOL_TOKENS = 10_000
# Providers scale an image down to a size limit. gpt-4o-mini counts the most: 48,169.
_IMAGE_TOKENS = {"openai": 50_000, "anthropic": 10_000}

_IMAGES = ("image", "image_url", "input_image", "computer_screenshot")
_UNSEEN = ("file", "input_file", "input_video", "video_url", "item_reference", "container_upload")
_ATTACHMENT_FIELDS = ("source", "image_url", "video_url", "file", "file_data")
_NESTING = ("messages", "input", "system", "content", "output", "source")
_SCHEMA_FIELDS = ("tools", "functions", "response_format", "text", "output_config", "output_format")
_STORED_STATE_FIELDS = ("previous_response_id", "conversation", "prompt")
_SERVER_WORK_FIELDS = ("mcp_servers", "fallbacks", "multi_agent", "web_search_options")
_USER_TOOLS = (None, "function", "custom", "namespace")
_BUILT_IN_TOOLS = re.compile(
    r"apply_patch|local_shell|computer(_use_preview)?"
    r"|(bash|text_editor|memory|computer|(computer|browser)_toolset)_\d+"
)
_SEARCHING_MODELS = re.compile(r"-search-(preview|api)|deep-research")


class Prompt(Struct):
    tokens: int
    """The most that the visible input can count for."""
    has_unseen_part: bool = False
    """The provider adds input that it has stored or will fetch."""
    unbounded_by: str | None = None
    """What lets the provider do as much work as it sees fit."""


def read_prompt(api: Api, fields: dict[str, Any], size: int) -> Prompt:
    if api is EMBEDDINGS:
        return Prompt(size)
    prompt = Prompt(size + _PREAMBLE_TOKENS, _uses_stored_state(fields), _server_work(api, fields))
    tools = list(objects(fields.get("tools")))
    for part in _parts(fields):
        if part.get("type") in _IMAGES:
            prompt.tokens += _IMAGE_TOKENS[api.maker] - _attachment_size(part)
        elif _is_unseen(part):
            prompt.has_unseen_part = True
            prompt.tokens -= _attachment_size(part)
        elif part.get("type") == "compaction_trigger":
            prompt.unbounded_by = "compaction"
        tools += objects(part.get("tools"))
    if tools or any(fields.get(name) for name in _SCHEMA_FIELDS):
        prompt.tokens += _TOOL_PREAMBLE_TOKENS
    for tool in tools:
        if tool.get("type") not in _USER_TOOLS:
            prompt.tokens += _BUILT_IN_TOOL_TOKENS
            if not _runs_at_the_caller(tool):
                prompt.unbounded_by = f"the server tool {quoted(tool['type'])}"
    return prompt


def objects(value: object) -> Iterator[dict[str, Any]]:
    """The JSON objects in a field that may hold one, a list, or something else."""
    return (
        each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)
    )


def _parts(fields: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Every message and block, but not what is inside an attachment or a tool's arguments."""
    pending = [fields]
    while pending:
        outer = pending.pop()
        for name in _NESTING:
            if name in outer and (name != "input" or outer is fields):
                for part in objects(outer[name]):
                    yield part
                    if "role" in part or not (part.get("type") in _IMAGES or _is_unseen(part)):
                        pending.append(part)


def _is_unseen(part: dict[str, Any]) -> bool:
    kind = part.get("type")
    if kind == "document":
        return any(
            each.get("type") not in ("text", "content") for each in objects(part.get("source"))
        )
    if kind == "reasoning":
        return not part.get("encrypted_content")
    if kind is None:
        return bool(part.get("audio")) or ("id" in part and "role" not in part)
    return kind in _UNSEEN or kind == "image_generation_call"


def _attachment_size(part: dict[str, Any]) -> int:
    """The bytes of an inline file, which say nothing about its tokens. All beside it is text."""
    if "role" in part or part.get("type") not in ("document", *_IMAGES, *_UNSEEN):
        return 0
    return sum(len(json.encode(part[name])) for name in _ATTACHMENT_FIELDS if name in part)


def _uses_stored_state(fields: dict[str, Any]) -> bool:
    resumed = [*objects(fields.get("thread")), *objects(fields.get("resumption"))]
    return any(fields.get(name) for name in _STORED_STATE_FIELDS) or any(
        each.get("previous_message_id") or each.get("token") for each in resumed
    )


def _server_work(api: Api, fields: dict[str, Any]) -> str | None:
    for name in _SERVER_WORK_FIELDS:
        if fields.get(name) not in (None, []):
            return name
    policies = list(objects(fields.get("context_management")))
    policies += [edit for policy in policies for edit in objects(policy.get("edits"))]
    compacts = any(str(policy.get("type")).startswith("compact") for policy in policies)
    if compacts or api is COMPACTION or fields.get("compaction") is not None:
        return "compaction"
    for reasoning in objects(fields.get("reasoning")):
        if reasoning.get("mode") not in (None, "standard") or reasoning.get("experimental"):
            return "its reasoning mode"
    if fields.get("prompt"):
        return "a stored prompt, which may bring server tools"
    return "a model that searches" if _SEARCHING_MODELS.search(fields["model"]) else None


def _runs_at_the_caller(tool: dict[str, Any]) -> bool:
    """A tool that we don't know is taken to run at the provider."""
    if tool["type"] == "shell":
        return all(each.get("type") == "local" for each in objects(tool.get("environment")))
    if tool["type"] == "tool_search":
        return tool.get("execution") == "client"
    return bool(_BUILT_IN_TOOLS.fullmatch(str(tool["type"])))
