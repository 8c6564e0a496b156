"""The real command, between the official client and a server on the official SDK."""

import asyncio
import getpass
import subprocess
import sys
import tomllib

import pytest
from mcp import Client

from earmark._cli.policy_file import read_policy
from tests.support.mcp_stdio import stdio
from tests.support.stores import on_sqlite
from tests.support.waiting import until

pytestmark = [pytest.mark.integration, on_sqlite]

BOTH_VERSIONS = pytest.mark.parametrize("mode", ["auto", "legacy"])
POLICY = """
name = "shop"
envelope = "support"

[tools.refund]
key = "order"
cost = "amount"
approve_above = 200
release_on = "No such order"

[tools.delete_account]
key = "account"
approve = true
"""


def run(*arguments):
    command = [sys.executable, "-m", "earmark", "proxy", *map(str, arguments)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)


@BOTH_VERSIONS
def test_with_no_policy(url, lead, proxied, connect_host, shop, mode, tmp_path):
    host = proxied(url, mode=mode)
    direct = connect_host(stdio(shop.command), mode)
    assert host.client.protocol_version == direct.client.protocol_version
    for asked in [
        ("list_tools",),
        ("list_resources",),
        ("read_resource", "shop://hours"),
        ("list_prompts",),
        ("get_prompt", "greet", {"name": "Ada"}),
        ("call_tool", "get_order", {"order": "17"}),
        ("call_tool", "refund", {"order": "unknown", "amount": 1}),
        ("call_tool", "no_such_tool", {}),
    ]:
        assert host.ask(*asked) == direct.ask(*asked)
    assert "EARMARK_" not in host("environment") and "PATH" in host("environment")

    assert [host("run_tests") for _ in range(3)] == ["run 1", "run 2", "run 3"]
    assert host("delete_account", account="a") == "deleted 4"

    progress, go_on = [], tmp_path / "go on"

    async def note_progress(*facts):
        progress.append(facts)

    deploying = host.start("deploy", {"until": str(go_on)}, progress_callback=note_progress)
    assert until(lambda: progress) == [(1, 2, "half way")]
    deploying.cancel()
    until(lambda: shop.did("deploy cancelled"))
    go_on.touch()
    resent = host("deploy", until=str(go_on))
    assert "may or may not have taken effect" in resent and not shop.did("deployed")
    assert host("deploy", until=str(go_on)).startswith("deployed")

    lead.freeze("*", reason="an incident")
    assert "an incident" in host("run_tests") and len(shop.did("tests")) == 3
    assert host("get_order", order="17") == "17 is paid"
    events = [(e.actor, e.kind, e.subject.partition(":")[0]) for e in lead.journal(limit=None)]
    agent = f"{getpass.getuser()}/agent"
    assert events.count((agent, "effect.started", "shop_server/run_tests")) == 3
    assert events.count((agent, "tool.read", "shop_server/get_order")) == 2


@BOTH_VERSIONS
def test_with_a_policy(url, lead, proxied, shop, mode):
    lead.envelopes.set("support", cap=500)
    host = proxied(url, POLICY, mode=mode)

    first = host.ask("call_tool", "refund", {"order": "17", "amount": 30})
    again = host.ask("call_tool", "refund", {"amount": 31, "order": "17"})
    assert (again.structured_content, again.content[0]) == (
        first.structured_content,
        first.content[0],
    )
    assert again.is_error and "with other arguments" in again.content[1].text
    assert (len(shop.did("refund")), lead.status("support").spent) == (1, 30)

    assert "No such order" in host("refund", order="unknown", amount=5)
    assert "The bank did not answer" in host("refund", order="flaky", amount=7)
    assert "effects resolve shop/refund:flaky --done" in host("refund", order="flaky", amount=7)
    assert (len(shop.did("refund")), lead.status("support").reserved) == (2, 7)

    assert "nothing happened. No room in support" in host("refund", order="18", amount=600)
    for call in (
        lambda: host("refund", order="18", amount=300),
        lambda: host("delete_account", account="a"),
    ):
        assert "A person must approve" in call()
        [request] = lead.requests.list()
        lead.requests.approve(request.id)
        assert not call().startswith("error")
    assert request.reason.startswith("shop/delete_account #") and request.details == 'account="a"'
    assert "did not run this call again" in call() and len(shop.did("deleted")) == 1


def test_a_rule_sees_the_default_of_an_argument_that_is_left_out(url, proxied, shop):
    policy = 'name = "shop"\n[tools.deploy]\nwhen = { can_stop = "true" }\napprove = true'
    assert "A person must approve" in proxied(url, policy)("deploy", until=".")
    assert not shop.did("deploy began")


def test_a_server_that_dies_leaves_its_call_in_doubt_and_ends_the_proxy(url, lead, proxied, shop):
    assert "may or may not have taken effect (the server ended)" in proxied(url)("crash")
    assert [effect.cause for effect in lead.effects.list()] == ["the server ended"]


def test_a_mistyped_name_in_the_policy_leaves_no_tool_unguarded(url, proxied, shop):
    host = proxied(url, 'name = "shop"\n[tools.refnud]\nkey = "order"\n[tools.deploy]\nkey = "to"')
    assert "line 2: The server has no tool refnud" in host("refund", order="17", amount=1)
    assert "line 5: deploy has no argument to" in host("deploy", until="/")
    assert host("run_tests") == "run 1"


@pytest.mark.slow
def test_the_suggested_policy_is_a_valid_one(url, shop, tmp_path):
    text = run("--suggest", "--", *shop.command).stdout
    tools = tomllib.loads(text)["tools"]
    assert (tools["get_order"], tools["run_tests"]) == ({"read_only": True}, {})
    assert (tools["refund"]["key"], tools["delete_account"]) == ("*", {"approve": True})
    assert '# cost = "amount"' in text
    (tmp_path / "policy.toml").write_text(text)
    assert len(read_policy(tmp_path / "policy.toml").rules) == len(tools)


@pytest.mark.slow
def test_a_client_that_starts_the_proxy_for_each_call_can_repeat_it(url, shop):
    arguments = ["-m", "earmark", "proxy", "--url", url, "--", *shop.command]

    async def run_tests():
        async with Client(stdio([sys.executable, *arguments])) as client:
            return (await client.call_tool("run_tests", {})).content[0].text

    for _ in range(2):
        asyncio.run(run_tests())
    assert len(shop.did("tests")) == 2


@pytest.mark.slow
def test_what_cannot_start_says_why_in_one_line(url, lead, tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    for arguments, why in [
        (("--", "no-such-program"), "Can't start 'no-such-program'"),
        (("--suggest", "--", "no-such-program"), "Can't start 'no-such-program'"),
        (("--suggest", "--", "true"), "did not list its tools"),
        (
            ("--policy", tmp_path / "policy.toml", "--", "cat"),
            "line 5: There is no envelope support",
        ),
    ]:
        done = run("--url", url, *arguments)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
        assert why in done.stderr
