import pytest

from earmark import Limit


def test_every_setting_is_set_kept_and_cleared(cli, client):
    settings = (
        "--cap 5000 --period month --tz europe/amsterdam --max-hold 250 --no-enforce "
        "--limit 300/day --limit 100/day/actor --limit 900/actor --alert-at 50% --alert-at 0.8"
    )
    assert cli("envelope", "set", "ads", "--unit", "EUR", *settings.split()) == (
        "Created ads: 5,000.00 EUR per month (Europe/Amsterdam); holds up to 250.00; limits "
        "300.00/day, 100.00/day/actor, 900.00/actor; alerts at 50%, 80%; not enforced.\n"
    )
    assert cli("envelope", "set", "ads", "--cap", "6000").startswith("Changed ads: 6,000.00")
    assert cli("envelope", "set", "ads").startswith("No change to ads")
    assert client.envelopes.get("ads").limits == (
        Limit(300, "day"),
        Limit(100, "day", per_actor=True),
        Limit(900, per_actor=True),
    )

    names = ("cap", "period", "tz", "max-hold", "limit", "alert-at")
    assert cli.json("envelope", "set", "ads", "--enforce", *(f"--{n}=none" for n in names)) == {
        "pad": None,
        "path": "ads",
        "cap": None,
        "unit": "EUR",
        "period": None,
        "tz": "UTC",
        "max_hold": None,
        "limits": [],
        "enforce": True,
        "alert_at": [],
    }


def test_a_top_up_picks_its_limit(cli, client):
    client.envelopes.set("proj", limits=[Limit(10, "day", per_actor=True)])
    assert cli("envelope", "top-up", "proj", "500") == "Topped up proj by 500.00 USD.\n"
    cli("envelope", "top-up", "proj", "5", "--period", "day", "--agent", "lead")
    assert [limit.cap for limit in client.status("proj").limits] == [1500, 15]


@pytest.mark.parametrize(
    "option, value, cause",
    [
        ("--cap", "1,800", "'1,800' is not a plain number"),
        ("--cap", "", "'' is not a plain number"),
        ("--cap", "-5", "must not be negative"),
        ("--period", "year", "'year' is unknown"),
        ("--limit", "300/day/week", "Write 300/day"),
        ("--limit", "300/daily", "'daily' is unknown"),
        ("--alert-at", "80", "Write 0.8 or 80%"),
    ],
)
def test_a_bad_setting_changes_nothing(cli, client, option, value, cause):
    assert cause in cli.fails(2, "envelope", "set", "proj", "--max-hold", "1", option, value)
    assert len(client.journal()) == 1
