"""The database's default isolation level makes no difference."""

import pytest

import earmark
from tests.support.ledgers import run_sql
from tests.support.spenders import committed_ids, merged, outcome, spend_until_refused
from tests.support.stalls import Gate
from tests.support.waiting import in_background, until


@pytest.fixture(params=["repeatable read", "serializable"])
def url(request, postgres):
    url, level = postgres.new_database(), request.param
    name = url.rpartition("/")[2]
    run_sql(url, f"ALTER DATABASE {name} SET default_transaction_isolation = '{level}'")
    assert run_sql(url, "SHOW transaction_isolation") == [(level,)]
    return url


def test_processes_spend_exactly_the_cap(url, lead, processes):
    lead.envelopes.set("team", cap=60)

    ids = merged(processes.race(spend_until_refused, [(url, "team")] * 6))

    assert len(ids) == 60
    assert committed_ids(lead) == ids


def test_a_reserve_sees_the_freeze_that_it_waited_for(url, lead):
    # The two write no row in common, so no serialization failure would expose a stale read.
    lead.envelopes.set("team", cap=10)
    with earmark.connect(url, actor="slow") as slow:
        with Gate(url, "slow") as gate:
            freeze = in_background(slow.freeze, "team")
            until(gate.waiting)
            reserve = in_background(outcome, lead.reserve, "team", 1)
            until(lambda: gate.waiting() == 2)

        assert freeze.result().prefix == "team"
        assert reserve.result() == "Frozen"
