from decimal import Decimal
from pathlib import Path

from earmark import Limit
from tests.support.ledgers import figures

FILE = """
[envelopes."proj/ads"]
cap = 123456789012345.123456789012
limits = [{ cap = 100, period = "day", per_actor = true }]

[envelopes.proj]
cap = 2_000
period = "month"
alert_at = ["50%", 0.8]
"""


def write(content):
    Path("earmark.toml").write_bytes(content if isinstance(content, bytes) else content.encode())


def test_a_dry_run_shows_what_apply_then_does(url, cli, client):
    client.envelopes.set("proj", max_hold=5)
    client.envelopes.set("old", cap=9)
    client.book("proj", 700)
    write(FILE)
    diff = [
        "~ proj",
        "    cap: 1,000.00 -> 2,000.00",
        "    max_hold: 5.00 -> none",
        "    alert_at: none -> 50%, 80%",
        "+ proj/ads: 123,456,789,012,345.123456789012 USD; limits 100.00/day/actor",
        "? old is not in the file, and is left alone",
        "",
    ]
    before = client.journal()
    assert cli("apply", "--dry-run").splitlines() == [
        *diff,
        "Dry run: 1 to create, 1 to change, 0 unchanged.",
    ]
    assert cli.run("apply", "--check").status == 1
    assert client.journal() == before

    assert cli("apply").splitlines() == [*diff, "Applied: 1 created, 1 changed, 0 unchanged."]
    ads = client.envelopes.get("proj/ads")
    assert ads.cap == Decimal("123456789012345.123456789012")
    assert ads.limits == (Limit(100, "day", per_actor=True),)
    assert figures(client, "proj") == (700, 0, 1300)
    assert client.envelopes.get("old").cap == 9
    assert cli.json("apply", "earmark.toml", "--check") == {
        "dry_run": True,
        "changes": [],
        "unchanged": ["proj", "proj/ads"],
        "missing": ["old"],
        "closed": [],
    }
    assert client.audit().ok


def test_one_fault_stops_the_whole_file(url, cli, client):
    write(FILE + '[envelopes."zz/child"]')
    assert "needs the envelope zz" in cli.fails(2, "apply")
    assert len(client.journal()) == 1


def test_close_missing_keeps_spend_and_spares_the_parents_of_the_file(cli, client):
    client.envelopes.set("old", enforce=False)
    client.book("old", 5)
    write('[envelopes."proj/ads"]\ncap = 10')
    result = cli.json("apply", "--close-missing")
    assert (result["missing"], result["closed"]) == (["old", "proj"], ["old"])
    assert figures(client, "old") == (5, 0, 0)
    assert client.status("proj/ads").available == 10


def test_a_cap_is_never_read_in_another_unit_than_the_files(cli, client):
    client.envelopes.set("llm", unit="tokens")
    client.book("llm", 5)
    write("[envelopes.llm]\ncap = 10")
    assert "state its present unit" in cli.fails(2, "apply")


def test_a_file_saved_on_windows(cli, client):
    write(FILE.replace("\n", "\r\n").encode("utf-8-sig"))
    cli("apply")
    assert client.status("proj").cap == 2000


BAD_FILES = {
    "[envelopes.proj]\nperoid = 'day'": "'peroid' is unknown. Did you mean 'period'?",
    "[envelopes.proj]\nmax-hold = 1": "Did you mean 'max_hold'?",
    "[envelopes.proj]\ncolour = 1": "Use cap, unit,",
    "[envelope.proj]": "Did you mean 'envelopes'?",
    "[queues.mail]": "'queues' is unknown",
    "[envelopes.proj]\nlimits = [{ cap = 1, peractor = true }]": "Did you mean 'per_actor'?",
    "[[envelopes.proj.limit]]\ncap = 1": "Did you mean 'limits'?",
    "[envelopes.proj]\nlimits = [{ period = 'day' }]": "each have a cap",
    "[envelopes.proj]\nlimits = { cap = 1 }": "a list of tables",
    "[envelopes.proj.ads]\ncap = 1": '[envelopes."proj/ads"]',
    "[envelopes.proj/ads]": "line 1",
    "[envelopes]\nproj = 5": "must be a table",
    "[[envelopes]]\npath = 'proj'": "names no envelope",
    "": "names no envelope",
    "[envelopes.proj]\ncap = 1,800": "line 2",
    "[envelopes.proj]\ncap = '1,800'": "not a plain number",
    "[envelopes.proj]\ncap = nan": "not a plain number",
    "[envelopes.proj]\ncap = true": "not a plain number",
    "[envelopes.proj]\ncap = 1e99999999999999999999": "far too long",
    "[envelopes.proj]\nalert_at = 1.5": "and 1.5 isn't one",
    "[envelopes.proj]\nenforce = 'no'": "true or false",
    "x = " + "[" * 5000: "too deeply nested",
    "#" * 1_000_001: "limit of 1,000,000 bytes",
    "".join(f"[envelopes.e{n}]\n" for n in range(1001)): "limit of 1,000",
    FILE.encode("utf-16"): "Save it as UTF-8",
}


def test_a_bad_file_gets_one_line_and_changes_nothing(cli, client):
    assert "earmark.toml: No such file" in cli.fails(2, "apply")
    for content, cause in BAD_FILES.items():
        write(content)
        assert cause in cli.fails(2, "apply", "--close-missing")
    assert len(client.journal()) == 1
