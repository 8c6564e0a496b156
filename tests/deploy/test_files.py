"""Runs what the files in deploy/ would run, with the image's paths moved to a temporary folder."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

import earmark
from earmark._core.values.times import SECOND, parse_duration
from earmark._http.stopping import SETTLING_SECONDS
from tests.support.postgres import PASSWORD
from tests.support.programs import program
from tests.support.waiting import until

pytestmark = pytest.mark.on_disk

DEPLOY = Path(__file__).parents[2] / "deploy"
VAULT_KEY = "k" * 64
SERVICE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["earmark"]
UNIT = (DEPLOY / "earmark.service").read_text()


def setting(name):
    return re.search(rf"^{name}=(.*)", UNIT.replace("\\\n", ""), re.M)[1]


STARTS = {
    "compose": (SERVICE["command"], SERVICE["stop_grace_period"]),
    "systemd": (shlex.split(setting("ExecStart"))[1:], setting("TimeoutStopSec")),
}


@pytest.fixture
def wrapper(tmp_path, monkeypatch):
    script = (DEPLOY / "with-secrets.sh").read_text()
    (path := tmp_path / "earmark").write_text(script.replace("/opt/earmark", sys.prefix))
    path.chmod(0o755)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    return path


@pytest.mark.parametrize("manager", STARTS)
def test_the_server_is_not_killed_before_it_has_recorded_its_calls(manager):
    command, patience = STARTS[manager]
    [own] = [each.partition("=")[2] for each in command if each.startswith("--stop-timeout")]
    spare = parse_duration(patience, "patience") - parse_duration(own, "own")
    assert spare > SETTLING_SECONDS * SECOND


def test_an_empty_vault_key_stops_the_start(wrapper, tmp_path):
    (tmp_path / "vault_key").write_text("\n")
    done = subprocess.run([wrapper, "--version"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, "Put the vault key in" in done.stderr) == (2, "", True)


@pytest.mark.slow
@pytest.mark.parametrize("url", ["postgres"], indirect=True)
@pytest.mark.parametrize("manager", STARTS)
def test_the_command_serves_with_its_secrets(
    manager, url, postgres, wrapper, tmp_path, monkeypatch
):
    (tmp_path / "vault_key").write_text(VAULT_KEY + "\n")
    (tmp_path / "database_password").write_text(PASSWORD + "\n")
    command = shlex.join(STARTS[manager][0]).replace("/etc/earmark", str(DEPLOY))
    command = re.sub(r"\$\{.*?\}", "https://earmark.example.com", command)
    command = [wrapper, *shlex.split(command.replace("0.0.0.0", "127.0.0.1")), "--port=0", "--json"]
    variables = os.environ | {"EARMARK_URL": url.replace(f":{PASSWORD}", "")}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE) as server:
        try:
            started = json.loads(server.stdout.readline())
            token = Path(started["token_file"]).read_text()
            with earmark.connect(started["url"], token=token) as admin:
                admin.credentials.put("mailer", "its key")
            monkeypatch.setenv("EARMARK_VAULT_KEY", VAULT_KEY)
            with earmark.connect(url, actor="a") as em, em.credential("mailer") as lease:
                assert lease.secret == "its key"
            assert health_check(started["url"]) == 0
            postgres.drop(url)
            until(lambda: health_check(started["url"]) == 1)  # It keeps an answer for a moment.
        finally:
            server.terminate()
    assert server.returncode == 0


def health_check(url):
    check = re.search(r"HEALTHCHECK .*\n +CMD (.*)", (DEPLOY / "Dockerfile").read_text())[1]
    _, *arguments = json.loads(check.replace("7117", str(urlsplit(url).port)))
    return subprocess.run([sys.executable, *arguments]).returncode


@pytest.mark.slow
def test_systemd_finds_no_fault_in_the_unit(wrapper, tmp_path):
    (unit := tmp_path / "earmark.service").write_text(UNIT.replace("/usr/local/bin", str(tmp_path)))
    command = [program("systemd-analyze", "systemd"), "verify", unit]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "earmark.service" in done.stdout + done.stderr) == (0, False)
