import pytest

from earmark._cli.budget_file import read_budget_file
from tests.lint.reports import where


@pytest.mark.parametrize(
    ("clock", "limit", "verdict"),
    [
        ("90", "900", ("error", 90, 900)),
        ('"300000ms"', '"4m"', ("ok", 300, 240)),
        ("90", '"none"', ("warning", 90, None)),
    ],
)
def test_a_pair(lint, clock, limit, verdict):
    report = lint({"earmark.toml": f"[lint.queues.kafka]\nclock = {clock}\nlimit = {limit}"})
    assert report.verdicts == [verdict]
    [result] = report.findings + report.passed
    assert where(result["clock_source"]) == "earmark.toml:2"


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ("[lint.queue.a]\nclock = 1", "This key is unknown."),
        ("[lint.queues.a]\nclock = 90", "has no limit"),
        ("[lint.queues.a]\nclock = 'soon'\nlimit = 1", "no duration"),
        ("[lint]\nexclude = 'examples'", "list of patterns"),
        ("lint = 1", "must be a table"),
    ],
)
def test_a_mistake_is_an_error(lint, settings, complaint):
    finding = lint({"earmark.toml": settings}).only
    assert finding["severity"] == "error"
    assert complaint in finding["message"]


def test_budgets_can_share_the_file(lint, tmp_path):
    shared = "[envelopes.proj]\ncap = 5\n[lint.queues.a]\nclock = 90\nlimit = 60"
    assert lint({"earmark.toml": shared}).clean
    assert len(read_budget_file(tmp_path / "earmark.toml")) == 1
