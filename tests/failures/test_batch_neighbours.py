"""A command that the store itself rejects fails alone."""

import asyncio

import pytest

import earmark
from tests.support.ledgers import run_sql
from tests.support.stalls import in_one_batch
from tests.support.stores import is_postgres

REJECT_ON_POSTGRES = "ALTER TABLE holds ADD CONSTRAINT house_rule CHECK (note <> 'bad')"
REJECT_ON_SQLITE = """CREATE TRIGGER house_rule BEFORE INSERT ON holds WHEN NEW.note = 'bad'
    BEGIN SELECT RAISE(ABORT, 'house_rule'); END"""


@pytest.mark.parametrize("position", [2, 37], ids=["early", "late"])
def test_its_neighbours_are_decided_as_if_it_had_never_come(url, lead, position):
    lead.envelopes.set("team", cap=38)
    run_sql(url, REJECT_ON_POSTGRES if is_postgres(url) else REJECT_ON_SQLITE)
    notes = ["bad" if number == position else f"good {number}" for number in range(40)]

    async def main():
        async with earmark.aconnect(url, actor="agent") as em:
            return await in_one_batch(em, [em.reserve("team", 1, note=note) for note in notes])

    outcomes = asyncio.run(main())

    failure = outcomes.pop(position)
    assert type(failure) is earmark.Unavailable
    assert "house_rule" in str(failure)
    assert "\n" not in str(failure)
    assert type(outcomes.pop()) is earmark.NoRoom
    assert [hold.note for hold in outcomes] == [note for note in notes[:-1] if note != "bad"]
    assert {hold.id for hold in lead.holds.list()} == {hold.id for hold in outcomes}
