"""A pretend cloud provider. Its books are files, so every process sees the same ones."""

from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from uuid import uuid4


@dataclass(frozen=True)
class Provider:
    """It knows of no cap. Like a real one, it charges once for each `client_token`."""

    folder: Path

    def launch(
        self, price: Decimal, *, client_token: str | None = None, lose_reply: bool = False
    ) -> Decimal:
        """Returns the bill. With `lose_reply`, the order is taken and the call times out."""
        order = self.folder / (client_token or uuid4().hex)
        with suppress(FileExistsError), order.open("x") as file:
            file.write(str(price))
        if lose_reply:
            raise TimeoutError("The provider did not answer.")
        return Decimal(order.read_text())

    def charges(self) -> list[Decimal]:
        return [Decimal(order.read_text()) for order in self.folder.iterdir()]

    def billed(self) -> Decimal:
        return sum(self.charges(), Decimal(0))
