import asyncio
import pickle

import pytest

import earmark


def test_agents_in_different_folders_meet_in_the_default_ledger(tmp_path, monkeypatch, caplog):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        with earmark.connect(actor=name) as em:
            em.envelopes.ensure("p")
            em.book("p", 1)
            spent = em.status("p").spent
    assert spent == 2
    assert caplog.text.count("on this machine only") == 1


def test_every_spelling_of_a_file_is_one_ledger(tmp_path, monkeypatch):
    path = tmp_path / "odd ?#% name.db"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EARMARK_URL", str(path))
    monkeypatch.setenv("EARMARK_ACTOR", "from-env")
    for url in (None, path, path.name, f"sqlite:///{path}", f"sqlite:///{path.name}"):
        with earmark.connect(url) as em:
            em.envelopes.ensure("p")
            assert em.book("p", 1).actor == "from-env"
            spent = em.status("p").spent
    assert spent == 5


def test_an_actor_is_required(tmp_path):
    with pytest.raises(earmark.Invalid, match="EARMARK_ACTOR"):
        earmark.connect(tmp_path / "ledger.db")
    assert not (tmp_path / "ledger.db").exists()


@pytest.mark.parametrize(
    "url",
    ["", ":memory:", "mysql://u:hunter2@db/x", "postgres:u:hunter2@db", "host=db password=hunter2"],
)
def test_an_unusable_url_is_refused_without_being_repeated(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(earmark.Invalid) as error:
        earmark.connect(url, actor="a")
    assert "hunter2" not in str(error.value)
    assert list(tmp_path.iterdir()) == []


def test_closing_a_view_leaves_the_connection_open(tmp_path):
    with earmark.connect(tmp_path / "ledger.db", actor="a") as em:
        with em.acting_as("b") as view:
            view.envelopes.set("p")
        assert em.journal()[0].actor == "b"
    with pytest.raises(earmark.Unavailable, match="closed"):
        em.reserve("p", 1)


def test_async_grants_can_be_awaited_entered_or_run_as_tasks(earmark_ledger):
    async def main():
        async with earmark.aconnect() as em:
            await em.envelopes.set("p")
            async with em.delegate("p", "w", 9) as sub, em.reserve(sub.path, 1):
                pass
            async with await em.reserve("p", 2):
                pass
            await (await asyncio.create_task(em.reserve("p", 4))).commit(4)
            return await em.status("p")

    status = asyncio.run(main())
    assert (status.spent, status.reserved) == (7, 0)


def test_errors_pickle_with_their_facts(earmark_ledger):
    em = earmark_ledger.connect()
    em.envelopes.set("p", cap=1)
    em.reserve("p", 1, key="k")
    for key in ("k", None):
        with pytest.raises(earmark.EarmarkError) as caught:
            em.reserve("p", 2, key=key)
        error, copy = caught.value, pickle.loads(pickle.dumps(caught.value))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))
        assert copy.hold.amount == 1 if key else copy.holders[0].amount == 1
