"""`earmark launch --policy`: what it refuses, and who can approve."""

import json
import sys
from pathlib import Path

import pytest

import earmark
from earmark._cli.launching import programs
from earmark._cli.launching.programs import program_of
from earmark._cli.launching.tool_guard import ToolGuard
from tests.gateway.rig import gateway_on
from tests.support.stores import on_sqlite
from tests.support.waiting import in_background, until

pytestmark = pytest.mark.on_disk

POLICY = '[tools.Bash]\napprove = true\nkey = "command"\n'
OFF = '{"disableAllHooks": true}'


@pytest.mark.parametrize(
    ("command", "variables", "files", "says"),
    [
        ("codex", {}, {}, "can't guard Codex"),
        ("python agent.py", {}, {}, "can't guard python"),
        ("claude --bare", {}, {}, "command sets --bare"),
        ("claude --cloud=task", {}, {}, "command sets --cloud"),
        ("claude", {"CLAUDE_CODE_SAFE_MODE": "1"}, {}, "environment sets CLAUDE_CODE_SAFE_MODE"),
        ("claude", {}, {"home/settings.json": OFF}, "settings.json sets disableAllHooks"),
        ("claude", {}, {".claude/settings.json": '{"env": {"CLAUDE_CODE_SIMPLE": 1}}'}, "SIMPLE"),
        ("claude", {}, {"it/managed-settings.json": '{"allowManagedHooksOnly": true}'}, "Only"),
        ('claude --settings={"disableAllHooks":true}', {}, {}, "--settings sets"),
        ('claude --settings {"hooks":[]}', {}, {}, "valid settings"),
        ("claude --settings mine.json", {}, {"mine.json": "{}"}, "as JSON text"),
    ],
)
def test_what_would_run_no_hooks_is_refused(command, variables, files, says, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(programs, "_MANAGED_SETTINGS", ["it"])
    usual = {"CLAUDE_CONFIG_DIR": "home", "CLAUDE_CODE_SIMPLE": "0"}
    program_of(["claude", "--", "--bare"]).for_hooks(usual)
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    with pytest.raises(earmark.Invalid, match=says):
        program_of(command.split()).for_hooks(usual | variables)


def test_the_users_own_settings_are_kept():
    own = json.dumps({"model": "haiku", "hooks": {"PreToolUse": ["mine"]}, "env": {"A": "b"}})
    claude = program_of(["claude", "--settings={}", "-p", "--settings", own, "--", "--settings"])
    claude.add_hooks({"PreToolUse": ["ours"]})
    _, _, text, *others = claude.command({})
    settings = json.loads(text)
    assert others == ["-p", "--", "--settings"]
    assert (settings["model"], settings["env"]["A"]) == ("haiku", "b")
    assert settings["hooks"] == {"PreToolUse": ["mine", "ours"]}


@pytest.mark.parametrize(
    ("rule", "says"),
    [
        ("[tools.bash]", "line 3: .* Did you mean Bash"),
        ("[tools.Wirte]", "Did you mean Write"),
        ('[tools."Bash(git push *)"]', "use when"),
        ("[tools.mcp__github]", r"Did you mean mcp__github__\*"),
        ("[tools.Bash]\nwhen = { cmd = 'push' }", "line 4: Bash has no argument cmd"),
    ],
)
def test_a_rule_that_would_guard_nothing_is_refused(rule, says, tmp_path):
    (file := tmp_path / "policy.toml").write_text(f'[tools.NewTool]\n[tools."mcp__a__*"]\n{rule}')
    with pytest.raises(earmark.Invalid, match=says):
        ToolGuard(file)


@pytest.fixture
def push(launch, tmp_path):
    """Launches a program named claude that pushes twice, and approves its request."""
    driver = Path(__file__).with_name("hook_driver.py")
    (tmp_path / "claude").write_text(f"#!{sys.executable}\n{driver.read_text()}")
    (tmp_path / "claude").chmod(0o700)

    def run(approver, variables, options=(), policy=POLICY):
        options = ("--policy", "policy.toml", *options)
        how = {"options": options, "variables": variables, "files": {"policy.toml": policy}}
        running = in_background(launch, "./claude", **how)
        until(lambda: approver.requests.list() or running.done())
        assert not running.done(), running.result().said
        request = approver.requests.approve(approver.requests.list()[0].id)
        said = running.result().said
        assert f"earmark requests approve {request.id}" in said
        assert "1 tool call ran, and earmark stopped 1." in said
        assert f"actor {request.actor} None" in said
        return request

    return run


@pytest.mark.integration
@on_sqlite
def test_with_a_file_the_user_approves_in_the_runs_envelope(push, url, lead):
    request = push(lead, {"EARMARK_URL": url, "EARMARK_ACTOR": "lead"})
    assert request.actor == "lead/claude" and request.envelope.startswith("launch/claude-")


@pytest.mark.integration
@on_sqlite
@pytest.mark.parametrize(
    ("allow", "policy", "approver", "actor"),
    [
        (["spend:team", "act:claude"], POLICY, "ada", "ada/claude"),
        pytest.param(["admin"], POLICY, None, "ada/claude", marks=pytest.mark.slow),
        pytest.param(
            ["spend:team", "act:claude"],
            f'envelope = "team"\n{POLICY}',
            "bob",
            "ada",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["second-token", "admin", "other-envelope"],
)
def test_with_a_server(push, url, lead, provider, allow, policy, approver, actor):
    lead.envelopes.set("team", cap=100)
    with gateway_on(url, lead, provider) as gateway:
        token = gateway.token_for("ada", *allow)
        other = gateway.token_for(approver, "manage:team") if approver else token
        variables = {"EARMARK_URL": gateway.url, "EARMARK_TOKEN": token}
        with earmark.connect(gateway.url, token=other) as person:
            assert push(person, variables, ("--under", "team"), policy).actor == actor
