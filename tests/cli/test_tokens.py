import pytest

import earmark


def test_a_token_is_shown_once_and_its_reach_is_put_in_words(either_way, cli, client):
    allow = ["--allow", "spend:proj", "--allow", "borrow:mailer"]
    made = cli.json("token", "create", "a", *allow, "--ttl", "8h", "--note", "nightly")
    assert (made["allow"], made["token"][:4]) == (["spend:proj", "borrow:mailer"], "emk_")
    shown = cli("token", "show", made["id"])
    for words in (
        "acts as a, and is active",
        "book spend in proj and below",
        "can spend outside any budget",
        "can't raise a cap",
        "works until 17:00",
        '"nightly"',
    ):
        assert words in shown
    assert "spend:proj, borrow:mailer" in cli("token", "list", "a")
    assert made["token"] not in shown + cli("token", "list", "--json") + cli("log", "--json")

    assert f"Revoked {made['id']} of a" in cli("token", "revoke", made["token"])
    assert "can do nothing" in cli("token", "show", made["id"])
    assert cli("token", "create", "a", *allow, "-q").count("\n") == 1
    assert [each["state"] for each in cli.json("token", "list", "a")] == ["active", "revoked"]


def test_bad_input_makes_no_token_and_echoes_none(cli, client):
    assert "--allow" in cli.fails(2, "token", "create", "a")
    assert "ACTOR is missing" in cli.fails(2, "token", "create", "--allow", "admin")
    assert "ACTION:PREFIX" in cli.fails(2, "token", "create", "a", "--allow", "proj")
    assert "Name one" in cli.fails(2, "token", "show")
    assert "'emk_***" in cli.fails(2, "token", "list", "a", "emk_" + "s" * 43)
    assert "No such tokens" in cli("token", "list")


def test_an_agent_sees_its_own_token_and_mints_no_wider_one(under_token, cli):
    under_token("other", "spend:proj")
    under_token("a", "claim:ticket")
    assert "take claims in ticket" in cli("token", "show")
    assert [each["actor"] for each in cli.json("token", "list")] == ["a"]
    cli.fails(3, "token", "create", "w", "--allow", "claim:*")
    assert cli.json("token", "create", "w", "--allow", "claim:ticket/1")["actor"] == "a/w"


def test_a_lead_delegates_with_the_workers_token(under_token, server, cli):
    under_token("a", "spend:proj", "claim:ticket")
    made = cli.json("delegate", "proj", "w", 100, "--with-token", "--allow", "claim:ticket/1")
    with earmark.connect(server.url, token=made["token"]) as worker:
        assert (worker.actor, worker.tokens.get().id) == ("a/w", made["token_id"])
        assert worker.reserve(made["path"], 100).amount == 100
        worker.claim("ticket/1").release()
        with pytest.raises(earmark.Forbidden):
            worker.reserve("proj", 1)
    assert cli("delegate", "proj", "x", 1, "--with-token").splitlines()[-1].startswith("emk_")


def test_a_refused_token_leaves_no_new_delegation(under_token, cli, client):
    under_token("a", "spend:proj")
    delegate = ["delegate", "proj", "w", 100, "--key", "job"]
    assert "Add --with-token" in cli.fails(2, *delegate, "--allow", "claim:x")
    cli.fails(2, *delegate, "--with-token", "--allow", "x")
    cli.fails(3, *delegate, "--with-token", "--allow", "claim:x")
    assert client.status("proj").available == 1000
    cli(*delegate)
    cli.fails(3, *delegate, "--with-token", "--allow", "claim:x")
    assert client.delegations.get("proj/w").state == "open"
