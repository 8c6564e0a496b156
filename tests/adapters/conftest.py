import pytest
import sqlalchemy as sa

from tests.adapters.tables import engine_for, tickets
from tests.support.live import processes  # noqa: F401


@pytest.fixture
def engine(url):
    """Each database, with the open tickets 1, 2 and 3."""
    engine = engine_for(url)
    with engine.begin() as db:
        tickets.create(db)
        db.execute(sa.insert(tickets), [{"id": id} for id in (1, 2, 3)])
    return engine


@pytest.fixture
def db(engine):
    with engine.connect() as connection:
        yield connection
