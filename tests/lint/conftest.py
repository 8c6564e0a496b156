import json
import os
from textwrap import dedent

import pytest

from earmark._cli.main import main
from tests.lint.reports import Report


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch):
    """The process's variables outrank a project's .env."""
    for name in list(os.environ):
        if name not in ("PATH", "HOME", "TMPDIR") and not name.startswith("PYTEST"):
            monkeypatch.delenv(name)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Adds files to a project in the current folder."""
    monkeypatch.chdir(tmp_path)

    def written(files):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            is_text = isinstance(content, str)
            path.write_bytes(dedent(content).lstrip("\n").encode() if is_text else content)

    return written


@pytest.fixture
def run(capsys):
    def ran(*options):
        with pytest.raises(SystemExit) as exit:
            main(["lint", *options])
        return exit.value.code, *capsys.readouterr()

    return ran


@pytest.fixture
def lint(write, run):
    def linted(files):
        write(files)
        status, out, err = run("--json")
        assert err == ""
        report = Report(**json.loads(out))
        assert status == any(each["severity"] == "error" for each in report.findings)
        return report

    return linted
