import pytest

from tests.lint.reports import where


@pytest.mark.parametrize(
    ("cluster", "verdict"),
    [
        ("orm='default', timeout=90", ("error", 60, 90)),
        ("orm='default', timeout=90, retry=120", ("ok", 120, 90)),
        ("orm='default', timeout=60", ("warning", 60, 60)),
        ("sqs={'aws_region': 'x'}", ("warning", 60, None)),
        ("timeout=90, redis={'host': 'x'}", ("ok", None, None)),
        ("timeout=90, orm='default', sync=True", ("ok", None, None)),
        ("timeout=90, broker_class='our.Broker'", ("unknown", None, 90)),
        ("timeout=90, **load()", ("unknown", None, None)),
        ("orm='default', timeout=9, ALT_CLUSTERS={'long': {'timeout': 900}}", ("error", 60, 900)),
    ],
)
def test_a_cluster(lint, cluster, verdict):
    assert lint({"site/settings.py": f"Q_CLUSTER = dict({cluster})"}).verdicts == [verdict]


@pytest.mark.parametrize(
    ("call", "errors"),
    [
        ("async_task('f', timeout=900)", 1),
        ("async_task('f', q_options={'timeout': 900})", 1),
        ("async_task('f', timeout=900, cluster='long')", 0),
        ("schedule('f', q_options={'timeout': 900})", 1),
    ],
)
def test_a_tasks_own_timeout(lint, call, errors):
    settings = "Q_CLUSTER = dict(orm='x', timeout=9, ALT_CLUSTERS={'long': {'retry': 960}})"
    caller = f"from django_q.tasks import async_task, schedule\n{call}"
    report = lint({"settings.py": settings, "shop/views.py": caller})
    assert [where(each) for each in report.findings] == ["shop/views.py:2"] * errors
    assert report.passed


def test_each_settings_module_is_an_environment(lint):
    report = lint(
        {
            "settings/base.py": "Q_CLUSTER = {'orm': 'default', 'timeout': 30}",
            "settings/dev.py": "from .base import *",
            "settings/live.py": "from .base import *\nQ_CLUSTER['timeout'] = 900",
        }
    )
    assert (where(report.only), len(report.passed)) == ("settings/live.py:2", 1)
