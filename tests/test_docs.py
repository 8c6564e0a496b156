"""Runs the examples of each page, in order, in an empty folder."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import earmark
from tests.support.fake_ec2 import FakeEC2
from tests.support.fake_provider import FakeProvider
from tests.support.servers import serving
from tests.support.web_mocks import Receiver

pytestmark = [pytest.mark.integration, pytest.mark.on_disk]

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
THROUGH_A_SERVER = {
    "guides/delegation.md",
    "guides/monitoring.md",
    "guides/selling.md",
    "guides/server.md",
    "reference/http.md",
}
FAKES = (Path(__file__).parent / "support" / "doc_fakes.py").read_text("utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def pages_with(language):
    """But for the tutorial, whose examples of each language build on the others."""
    return [page for page in PAGES if page != TUTORIAL and blocks(page, language)]


@contextmanager
def ledger_for(page, folder):
    """The variables that lead a page's examples to their ledger."""
    url = str(folder / "default.db")
    if name_of(page) not in THROUGH_A_SERVER:
        yield {"EARMARK_URL": url}
        return
    with Receiver() as receiver, serving(url) as server:
        yield {"EARMARK_URL": server.url, "EARMARK_TOKEN": server.token, "ALERTS_URL": receiver.url}


def run(page, command, folder):
    for settings in blocks(page, "toml"):
        if named := re.match(r"# (\S+\.toml)\b", settings):
            (folder / named[1]).write_text(settings, "utf-8")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {k: v for k, v in os.environ.items() if not k.startswith("AWS_")} | {"PATH": path}
    with FakeProvider() as provider, FakeEC2() as ec2, ledger_for(page, folder) as ledger:
        environment |= provider.environment | ec2.environment | ledger
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_python(page, folder):
    code = "\n".join(blocks(page, "python"))
    (folder / "example.py").write_text(FAKES + code, "utf-8")
    runner = ["-m", "pytest"] if "def test_" in code else []
    output = run(page, [sys.executable, *runner, "example.py"], folder)
    assert set(re.findall(r"print\(.*\)  # ([\d.]+)$", code, re.M)) <= set(output.split())


def run_shell(page, script, folder):
    output = run(page, ["bash", "-ec", script], folder)
    assert output
    return output


@pytest.mark.parametrize("page", pages_with("python"), ids=name_of)
def test_python_examples(page, tmp_path):
    run_python(page, tmp_path)


@pytest.mark.parametrize("page", pages_with("sh"), ids=name_of)
def test_shell_examples(page, tmp_path):
    run_shell(page, "\n".join(blocks(page, "sh")), tmp_path)


def test_the_tutorial_from_start_to_end(tmp_path):
    run_python(TUTORIAL, tmp_path)
    output = run_shell(TUTORIAL, "\n".join(blocks(TUTORIAL, "sh")), tmp_path)
    [token], [as_the_agent] = re.findall(r"emk_[\w-]+", output), blocks(TUTORIAL, "console")
    with serving(str(tmp_path / "ledger.db")) as server:
        script = as_the_agent.replace("http://127.0.0.1:7117", server.url).replace("emk_…", token)
        run_shell(TUTORIAL, script, tmp_path)
    with earmark.connect(tmp_path / "ledger.db", actor="reader") as em:
        assert em.status("proj-17").available == 70


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page for page in PAGES[1:] if f"(docs/{name_of(page)})" not in readme] == []


def test_the_menu_of_the_site_has_every_page():
    menu = re.findall(r"[\w/-]+\.md$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.M)
    assert sorted(menu) == sorted(map(name_of, PAGES[1:]))


def test_the_page_of_signatures_names_only_public_paths():
    paths = re.findall(r"^::: (.*)", (ROOT / "docs" / "api.md").read_text("utf-8"), re.M)
    assert "earmark" in paths
    assert [path for path in paths if "._" in path] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]
