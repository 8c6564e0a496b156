"""A pretend mail server. Each email is a file, so every process sees the same inbox."""

from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4


@dataclass(frozen=True)
class Mailer:
    """Like SMTP, it has no idempotency key: whatever it is given, it delivers."""

    folder: Path

    def send(self, body: str) -> str:
        """Returns the message's id."""
        message = self.folder / f"msg-{uuid4().hex[:8]}"
        message.write_text(body, "utf-8")
        return message.name

    def inbox(self) -> list[str]:
        return sorted(message.name for message in self.folder.iterdir())
