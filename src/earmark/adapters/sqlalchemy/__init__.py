"""Claims and version checks on the rows of your own tables, inside your own transaction.

tickets = Table("tickets", metadata, Column("id", Integer, primary_key=True), *columns())
claim = SharedTable(tickets, actor="agent-a").claim(connection, 4471)
"""

try:
    import sqlalchemy as _sqlalchemy  # noqa: F401
except ModuleNotFoundError as missing:
    if missing.name != "sqlalchemy":
        raise
    raise ModuleNotFoundError(
        "earmark.adapters.sqlalchemy needs SQLAlchemy: pip install 'earmark[sqlalchemy]'",
        name=missing.name,
    ) from missing

from earmark.adapters.sqlalchemy._awaited import AsyncSharedTable
from earmark.adapters.sqlalchemy._claims import RowClaim
from earmark.adapters.sqlalchemy._columns import columns
from earmark.adapters.sqlalchemy._table import SharedTable

__all__ = ["AsyncSharedTable", "RowClaim", "SharedTable", "columns"]
