"""What a token needs for usage tables. Feeding one can give room back, so it takes `manage`."""

from collections.abc import Callable
from typing import Any

from earmark._queries import sources
from earmark._rules.base import Tx
from earmark._rules.sources import capturing, filing, settings
from earmark._rules.sources.rows import locked_source
from earmark._rules.tokens import TokenRow


def _sees(operation: Any, tx: Tx, token: TokenRow) -> None:
    source = locked_source(tx, operation.name)
    if source and not token.scope.sees("spend", source.envelope):
        raise token.scope.refusal(f"The source {source.name} is another envelope's")


def _manages(operation: Any, tx: Tx, token: TokenRow) -> None:
    _sees(operation, tx, token)
    if source := locked_source(tx, operation.name):
        token.scope.require("manage", source.envelope)


def _set(command: settings.SetSource, tx: Tx, token: TokenRow) -> None:
    _manages(command, tx, token)
    if isinstance(command.envelope, str):
        token.scope.require("manage", command.envelope)


SOURCE_GUARDS: dict[type, Callable[[Any, Tx, TokenRow], None]] = {
    settings.SetSource: _set,
    settings.RemoveSource: _manages,
    filing.Refile: _manages,
    capturing.Capture: _manages,
    sources.GetProgress: _manages,
    sources.GetSource: _sees,
    sources.ListFlaggedRows: _sees,
}
