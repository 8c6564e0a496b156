"""A ledger that a later release has migrated is refused by name."""

import earmark
from tests.failures.messages import one_line
from tests.support.ledgers import run_sql


def test_at_the_start_and_on_an_open_connection(url, lead):
    lead.envelopes.set("team", cap=10)
    journal = lead.journal()
    [(known,)] = run_sql(url, "SELECT format FROM ledger")
    run_sql(url, "UPDATE ledger SET format = 99")

    for message in [
        one_line(earmark.Invalid, earmark.connect, url, actor="agent"),
        one_line(earmark.Unavailable, lead.reserve, "team", 1),
        one_line(earmark.Unavailable, lead.status, "team"),
    ]:
        assert "has format 99" in message
        assert "Upgrade earmark" in message

    assert run_sql(url, "SELECT format FROM ledger") == [(99,)]
    run_sql(url, f"UPDATE ledger SET format = {known}")
    assert lead.journal() == journal
