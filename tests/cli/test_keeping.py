import threading

import pytest

import earmark
from earmark._upkeep.copying import tables
from tests.support.histories import everything, fill, totals
from tests.support.ledgers import run_sql
from tests.support.waiting import until


@pytest.fixture
def em(url, ledger):
    client = ledger.connect("agent")
    fill(client)
    return client


@pytest.fixture(params=["sqlite", "postgres"])
def target(request, tmp_path):
    if request.param == "sqlite":
        yield str(tmp_path / "copy.db")
    else:
        with request.getfixturevalue("postgres").database() as fresh:
            yield fresh


def at_the_same_time(url, clock):
    em = earmark.connect(url, actor="agent")
    em._link.engine.rig(int(clock.now.timestamp() * 10**6), outage=False)
    return em


def test_every_table_and_column_is_known_to_the_copy(tmp_path):
    earmark.connect(file := str(tmp_path / "new.db"), actor="a").close()
    stored = run_sql(file, "SELECT name FROM sqlite_master WHERE type = 'table'")

    assert {name for [name] in stored} == {"ledger", *tables()}
    for name, kind in tables().items():
        columns = run_sql(file, f"SELECT name FROM pragma_table_info('{name}')")
        assert {column for [column] in columns} == set(kind.__struct_fields__), name


def test_a_copy_has_the_same_ids_keys_and_cursors_and_goes_on_from_there(cli, em, clock, target):
    assert cli.json("copy", target)["complete"]

    with at_the_same_time(target, clock) as copy:
        assert everything(copy) == everything(em)
        assert copy.reserve("p", 7, key="launch").replayed
        assert copy.reserve("p", 1, key="new").id == em.reserve("p", 1, key="new").id
        assert copy.act("mail:1", pytest.fail) == {"id": 1}
        assert copy.journal()[-1].cursor == em.journal()[-1].cursor
        assert copy.audit().problems == []


def test_a_copy_never_overwrites(cli, em, ledger, target):
    with earmark.connect(target, actor="a") as other:
        other.envelopes.set("theirs")

        assert "holds a ledger already" in cli.fails(2, "copy", target)
        assert "holds a ledger already" in cli.fails(2, "copy", ledger.url)
        assert [each.path for each in other.envelopes.list()] == ["theirs"]


def test_a_backup_beside_running_agents_is_one_moment(cli, em, tmp_path):
    stop, done = threading.Event(), []

    def spend():
        while not stop.is_set():
            done.append(em.reserve("p/ads", 1, kind="busy").commit(1))

    agents = [threading.Thread(target=spend) for _ in range(2)]
    for agent in agents:
        agent.start()
    try:
        acknowledged = until(lambda: len(done) > 20 and len(done))
        cli("backup", tmp_path / "backup.db")
    finally:
        stop.set()
        for agent in agents:
            agent.join()

    assert [path.name for path in tmp_path.glob("*backup*")] == ["backup.db"]
    with earmark.connect(tmp_path / "backup.db", actor="a") as backup:
        assert backup.audit().problems == []
        rows = backup.report("p", period="all", by="kind").rows
        assert next(row.spent for row in rows if row.group == "busy") >= acknowledged
    assert "exists already" in cli.fails(2, "backup", tmp_path / "backup.db")
    assert "No such file" in cli.fails(2, "backup", tmp_path / "nowhere" / "backup.db")


def test_pruning_keeps_totals_keys_and_the_audit(cli, em, clock):
    then = clock.now
    clock.advance("40d")
    em.sweep()
    young = em.reserve("p", 1)
    young.commit(1)
    before, month, events = totals(em), em.status("p", at=then), len(em.journal())

    planned = cli.json("prune", "--older-than", "30d", "--dry-run")
    assert len(em.journal()) == events
    assert cli.json("prune", "--older-than", "30d") == planned

    assert (planned["holds"], planned["effects"], planned["versions"]) == (19, 0, 2)
    assert len(em.journal()) < events - 30
    assert (totals(em), em.status("p", at=then)) == (before, month)
    assert em.audit().problems == []
    assert em.holds.get(young.id).actual == 1
    assert em.reserve("p", 7, key="launch").state == "committed"
    assert em.act("mail:1", pytest.fail) == {"id": 1}
    assert cli.json("prune", "--older-than", "30d")["holds"] == 0


def test_a_pruned_ledger_recounts_and_goes_on(cli, em, clock):
    then, month = clock.now, em.status("p")
    for _ in range(2):
        clock.advance("40d")
        cli("prune", "--older-than", "30d")
        em.envelopes.set("p", limits=[earmark.Limit(10**15, "hour")])
        em.records.update("ticket", lambda value: {"v": 9})
        em.throttle("mailer")
        em.claims.reopen("ticket")
        em.claim("ticket").done()
        assert em.audit().problems == []

    assert em.status("p", at=then).limits[1].spent == month.spent
    assert em.claims.get("ticket").fence == 4
    em.records.erase("ticket")
    assert em.audit().problems == []


def test_keys_are_forgotten_only_on_request_and_never_in_doubt(cli, em, clock):
    clock.advance("400d")
    before = totals(em)

    assert cli.json("prune", "--older-than", "30d", "--forget-keys", "365d")["effects"] == 1

    assert (totals(em), em.audit().problems) == (before, [])
    assert [effect.key for effect in em.effects.list()] == ["mail:2"]
    assert not em.reserve("p", 1, key="launch").replayed
    assert em.reserve("p", 8, key="open").replayed


@pytest.mark.parametrize("options", [["6d"], ["30d", "--forget-keys", "10d"]])
def test_pruning_too_eagerly_is_refused(cli, em, options):
    assert "at least" in cli.fails(2, "prune", "--older-than", *options)
