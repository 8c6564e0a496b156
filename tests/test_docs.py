"""Runs the examples of each page, in order, in an empty folder."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.fake_ec2 import FakeEC2
from tests.support.fake_provider import FakeProvider
from tests.support.servers import serving
from tests.support.web_mocks import Receiver

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
THROUGH_A_SERVER = {"alerts.md", "server.md", "tokens.md"}
STAND_INS = (Path(__file__).parent / "support" / "doc_stand_ins.py").read_text("utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


@contextmanager
def ledger_for(page, folder):
    """The variables that lead a page's examples to their ledger."""
    url = str(folder / "default.db")
    if page.name not in THROUGH_A_SERVER:
        yield {"EARMARK_URL": url}
        return
    with Receiver() as receiver, serving(url) as server:
        yield {"EARMARK_URL": server.url, "EARMARK_TOKEN": server.token, "ALERTS_URL": receiver.url}


def run(page, command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {k: v for k, v in os.environ.items() if not k.startswith("AWS_")} | {"PATH": path}
    with FakeProvider() as provider, FakeEC2() as ec2, ledger_for(page, folder) as ledger:
        environment |= provider.environment | ec2.environment | ledger
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_examples(page, tmp_path):
    code = "\n".join(blocks(page, "python"))
    (tmp_path / "example.py").write_text(STAND_INS + code, "utf-8")
    runner = ["-m", "pytest"] if "def test_" in code else []
    output = run(page, [sys.executable, *runner, "example.py"], tmp_path)
    assert set(re.findall(r"print\(.*\)  # ([\d.]+)$", code, re.M)) <= set(output.split())


@pytest.mark.parametrize("page", pages_with("sh"))
def test_shell_examples(page, tmp_path):
    for settings in blocks(page, "toml"):
        if settings.startswith("# earmark.toml"):
            (tmp_path / "earmark.toml").write_text(settings, "utf-8")
    assert run(page, ["bash", "-ec", "\n".join(blocks(page, "sh"))], tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]
