import sqlite3

import earmark
from earmark._cli.connecting import send
from earmark._core.values.secrets import digest_of, new_token
from earmark._core.values.times import HOUR
from earmark._features.tokens.people import SignIn
from tests.support.large_ledger import add_dead_tokens


def test_a_new_token_reads_none_of_the_earlier_ones_of_its_name(tmp_path, monkeypatch, no_reports):
    steps, connect = [], sqlite3.connect

    def counting(*given, **options):
        db = connect(*given, **options)
        db.set_progress_handler(lambda: steps.append(1), 1)
        return db

    def cost():
        steps.clear()
        lead.tokens.create("worker", "read:p")
        for account in ("ann", new_token()[-8:]):
            command = SignIn(account, "ann", ("read:p",), HOUR, digest_of(new_token()))
            send(em.acting_as("sign-in"), command)
        return len(steps)

    monkeypatch.setattr(sqlite3, "connect", counting)
    with earmark.connect(url := str(tmp_path / "ledger.db"), actor="operator") as em:
        secret = em.tokens.create("lead", "read:p").token
        lead = earmark.Client(em._link.under_token(digest_of(secret)), "lead")
        few = cost()
        add_dead_tokens(url, 500)
        assert 0 < cost() < few + 500
