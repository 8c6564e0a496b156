"""A path that is no usable ledger gets one clear line, and nothing is changed."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest

import earmark
from tests.failures.messages import one_line
from tests.support.ledgers import run_sql
from tests.support.stores import destroy_ledger, on_sqlite


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "files").mkdir()
    return tmp_path / "files"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def refusal_of(path, folder):
    before = contents(folder)
    message = one_line(earmark.Invalid, earmark.connect, path, actor="agent")
    assert contents(folder) == before
    return message


@pytest.mark.parametrize("text", ["x", "cap = 100\n", "a long report\n" * 1000], ids=len)
def test_a_text_file(folder, text):
    path = folder / "notes.txt"
    path.write_text(text)

    assert f"{path} is not an earmark ledger" in refusal_of(path, folder)


@pytest.mark.parametrize("journal_mode", ["delete", "wal"])
def test_another_programs_database(folder, journal_mode):
    path = str(folder / "shop.db")
    run_sql(path, f"PRAGMA journal_mode = {journal_mode}")
    run_sql(path, "CREATE TABLE ledger AS SELECT 'theirs' AS id, 1 AS format")

    assert f"{path} is another program's database" in refusal_of(path, folder)


def test_a_missing_folder(folder):
    assert f"{folder / 'typo'} does not exist" in refusal_of(folder / "typo" / "a.db", folder)


def test_a_folder(folder):
    (folder / "ledger").mkdir()

    assert "Check that it is a file" in refusal_of(folder / "ledger", folder)


def test_a_ledger_that_was_cut_short(folder):
    path = folder / "ledger.db"
    earmark.connect(path, actor="agent").close()
    os.truncate(path, 5000)

    assert "Restore a backup" in refusal_of(path, folder)


@on_sqlite
def test_a_deleted_ledger_is_neither_used_nor_made_again(url):
    with earmark.connect(url, actor="agent") as em:
        em.envelopes.set("team", cap=10)
        destroy_ledger(url)

        for _ in range(2):  # On the open connection, then on a new one.
            assert url in one_line(earmark.Unavailable, em.reserve, "team", 1)
        assert url in one_line(earmark.Unavailable, em.status, "team")
    assert not Path(url).exists()


@on_sqlite
@pytest.mark.parametrize("noticed", [False, True], ids=["at once", "after a failed call"])
def test_a_ledger_that_was_replaced_while_open(url, noticed):
    with earmark.connect(url, actor="agent") as em:
        em.envelopes.set("team", cap=10)
        destroy_ledger(url)
        if noticed:  # That closes the old file, so the new one may get its inode number.
            one_line(earmark.Unavailable, em.reserve, "team", 1)
        with earmark.connect(url, actor="lead") as lead:
            lead.envelopes.set("team", cap=100)

            assert "was replaced" in one_line(earmark.Unavailable, em.reserve, "team", 5)
            assert lead.holds.list() == []


@contextmanager
def no_file_may_exceed(size):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def work_on_a_full_disk(parent, url):
    with earmark.connect(url, actor="agent") as em:
        first, second = em.reserve("team", 4), em.reserve("team", 4)
        with no_file_may_exceed(0):
            lost = one_line(earmark.Unavailable, first.commit, 1)
        with no_file_may_exceed(2000):  # Room for a parcel, and not for a page.
            refused = one_line(earmark.Unavailable, em.reserve, "team", 1)
            second.commit(3)
            parent.line_up()
        em.reserve("team", 1)
    return refused, lost


def create_on_a_full_disk(parent, url, size):
    with no_file_may_exceed(size):
        return one_line(earmark.Unavailable, earmark.connect, url, actor="agent")


@on_sqlite
@pytest.mark.skipif(os.name != "posix", reason="Needs RLIMIT_FSIZE.")
class TestFullDisk:
    def test_nothing_changes_until_there_is_space_again(self, url, lead, processes):
        lead.envelopes.set("team", cap=10)
        worker = processes.start(work_on_a_full_disk, url)
        worker.wait_until_ready()
        assert [event.kind for event in lead.journal(actor="agent")] == ["hold.reserved"] * 2

        worker.go()
        refused, lost = worker.result()

        assert "disk may be full" in refused
        assert "not recorded" in lost
        status = lead.status("team")
        assert (status.spent, status.reserved) == (3, 4 + 1)

    @pytest.mark.parametrize("size", [0, 40_000])
    def test_a_failed_first_start_spoils_nothing(self, url, processes, size):
        assert "disk may be full" in processes.start(create_on_a_full_disk, url, size).result()

        with earmark.connect(url, actor="agent") as em:
            em.envelopes.set("team")
            assert em.audit().ok
