"""Finds the usage in a reply's bytes: in a whole body, or in a stream as it passes."""

import re
from typing import Any

import msgspec

from earmark.adapters.meter._calls import ModelCall
from earmark.adapters.meter._routes import CHAT, MESSAGES

_LINE_END = rb"(?:\r\n|\n|\r(?!\n))"
_EVENT_END = re.compile(_LINE_END * 2)
_LONGEST_EVENT_END = 4
_LAST_RESPONSE_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class ReplyReader:
    def __init__(self, call: ModelCall) -> None:
        self._call = call
        self._pending = bytearray()
        self.reply: dict[str, Any] = {}
        """As a whole body would have it, as far as the price goes."""
        self.is_final = False
        """The usage in `reply` covers all of the call."""
        self.is_over = False
        """No later event can change the usage."""

    def read_whole(self, body: bytes) -> None:
        self.reply = _decoded(body)
        self.is_final = self.reply.get("status") not in ("queued", "in_progress")

    def feed(self, chunk: bytes) -> bytes:
        """Takes any piece of a stream. Returns the events that it completes, to be passed on."""
        pending, passed, start = self._pending, [], 0
        searched = max(0, len(pending) - _LONGEST_EVENT_END)
        pending += chunk
        for end in [found.end() for found in _EVENT_END.finditer(pending, searched)]:
            passed.append(self._read_event(bytes(pending[start:end])))
            start = end
        del pending[:start]
        return b"".join(passed)

    def flush(self) -> bytes:
        """What is left of a stream that ended without a blank line."""
        rest = bytes(self._pending)
        self._pending.clear()
        return self._read_event(rest)

    def _read_event(self, event: bytes) -> bytes:
        lines = [line[5:] for line in event.splitlines() if line.startswith(b"data:")]
        data = b"\n".join(lines).strip()
        if data == b"[DONE]":
            self.is_final = self.is_over = True
        elif self._call.api is CHAT:
            if self._read_chat(_decoded(data)) and self._call.hides_usage:
                return b""
        elif self._call.api is MESSAGES:
            self._read_message(_decoded(data))
        else:
            self._read_response(_decoded(data))
        return event

    def _read_chat(self, chunk: dict[str, Any]) -> bool:
        """True for the chunk that carries nothing but the usage."""
        if not chunk.get("usage"):
            return False
        self.reply = chunk
        self.is_final = self.is_over = not chunk.get("choices")
        return self.is_over

    def _read_response(self, event: dict[str, Any]) -> None:
        if event.get("type") in _LAST_RESPONSE_EVENTS:
            self.reply = _object(event.get("response"))
            self.is_final = self.is_over = True

    def _read_message(self, event: dict[str, Any]) -> None:
        match event.get("type"):
            case "message_start":
                self.reply = _object(event.get("message"))
            case "message_delta":
                # These are running totals, so each replaces the one before.
                totals = {k: v for k, v in _object(event.get("usage")).items() if v is not None}
                self.reply["usage"] = _object(self.reply.get("usage")) | totals
                self.is_final = bool(totals and _object(event.get("delta")).get("stop_reason"))
            case "message_stop":
                self.is_over = True


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _decoded(data: bytes) -> dict[str, Any]:
    try:
        return _object(msgspec.json.decode(data))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return {}  # The SDK will say what is wrong with it.
