"""Several processes start on an empty store at once."""

import pytest

import earmark
from tests.support.ledgers import run_sql


def start_up(parent, urls):
    ids = []
    for url in urls:
        parent.line_up()
        with earmark.connect(url, actor="replica") as em:
            em.envelopes.ensure("team", cap=10)
            ids.append(em.reserve("team", 1, key="job").id)
    return ids


@pytest.fixture(params=["sqlite", "postgres", "postgres-serializable"])
def empty_stores(request, tmp_path):
    if request.param == "sqlite":
        return [str(tmp_path / f"{number}.db") for number in range(8)]
    urls = [request.getfixturevalue("postgres").new_database() for _ in range(2)]
    for url in urls if request.param == "postgres-serializable" else ():
        name = url.rpartition("/")[2]
        run_sql(url, f"ALTER DATABASE {name} SET default_transaction_isolation = serializable")
    return urls


def test_they_all_meet_in_one_ledger(empty_stores, processes):
    results = processes.race(start_up, [(empty_stores,)] * 8, rounds=len(empty_stores))

    for url, ids in zip(empty_stores, zip(*results, strict=True), strict=True):
        with earmark.connect(url, actor="lead") as em:
            [hold] = em.holds.list()
            assert (set(ids), hold.attempt) == ({hold.id}, 8)
            assert len(em.journal(kind="envelope")) == 1
            assert em.audit().problems == []
