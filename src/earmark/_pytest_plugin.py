"""The fixture that pytest finds wherever earmark is installed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from earmark.testing import ScratchLedger


@pytest.fixture
def earmark_ledger() -> Iterator["ScratchLedger"]:
    """An empty ledger that `earmark.connect()` reaches, with a `clock` and an `outage()`."""
    from earmark.testing import ScratchLedger  # Test runs that don't use it needn't load it.

    with ScratchLedger() as ledger:
        yield ledger
