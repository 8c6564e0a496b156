"""Each program sets LIMIT, which becomes a django-q timeout."""

from textwrap import dedent

import pytest

HELPER = """
def number(name, default=None):
    text = os.getenv(name)
    if text is None:
        return default
    try:
        return int(text)
    except ValueError:
        raise SystemExit(name)
"""


@pytest.fixture
def limit_of(lint):
    def folded(code, **files):
        cluster = "Q_CLUSTER = {'orm': 'default', 'retry': 1, 'timeout': LIMIT}"
        settings = f"import os\n{dedent(code)}\n{cluster}"
        return lint({"settings.py": settings, ".env": "SET=7\nON=yes", **files}).only["limit"]

    return folded


@pytest.mark.parametrize(
    "code",
    [
        "LIMIT = max(1, 15 // 2)",
        "LIMIT: int = 1\nLIMIT += 6",
        "_, LIMIT = 1, 7",
        "LIMIT = int(os.environ['SET'])",
        "LIMIT = int(os.environ.get('UNSET', '7'))",
        "LIMIT = int(os.getenv('UNSET') or 7)",
        "text = os.getenv('UNSET')\nLIMIT = int(text) if text else 7",
        "import environ\nenv = environ.Env()\nLIMIT = env.int('SET', default=1)",
        "from decouple import config\nLIMIT = 7 if config('ON', cast=bool) else 1",
        f"{HELPER}LIMIT = number('SET', 1)",
        f"{HELPER}LIMIT = number('UNSET', default=7)",
        "from datetime import timedelta\nLIMIT = timedelta(minutes=1).total_seconds() - 53",
        "t = {'a': {'b': 1}}\nt['a']['b'] = 7\nLIMIT = t['a'].get('b')",
        "t = {'a': 1}\nt.update(a=7)\nLIMIT = {**t}['a']",
        "if os.getenv('ON') in ('yes', '1'):\n  LIMIT = 7\nelse:\n  LIMIT = 1",
        "if cloudy():\n  LIMIT = 7\nelse:\n  LIMIT = 7",
        "try:\n  LIMIT = 7\nexcept OSError:\n  LIMIT = 1",
        "class A:\n  X = 7\nclass B(A): ...\nLIMIT = B.X",
        "from pydantic_settings import BaseSettings\n"
        "class S(BaseSettings):\n  set: int = 1\nLIMIT = S().set",
    ],
)
def test_it_is_folded(limit_of, code):
    assert limit_of(code) == 7


@pytest.mark.parametrize(
    "code",
    [
        "LIMIT = int(os.environ['UNSET'])",
        "LIMIT = 7\nif cloudy():\n  LIMIT = 1",
        "LIMIT = 7\nif os.getenv('UNSET'):\n  LIMIT = 1",
        "LIMIT = 7\nfor _ in range(3):\n  LIMIT *= 2",
        "t = {'a': 7}\nt.update(load())\nLIMIT = t['a']",
        "t = {'a': 7}\nt[name()] = 1\nLIMIT = t['a']",
        "def f(n):\n  return f(n) + f(n) + f(n) + f(n)\nLIMIT = f(1)",
        "LIMIT = 9 ** 9 ** 9 ** 9",
        "LIMIT = 1 / 0",
        "LIMIT = 'soon'",
    ],
)
def test_it_is_unknown(limit_of, code):
    assert limit_of(code) is None


def test_imports_are_followed_also_in_a_circle(limit_of):
    files = {
        "pkg/__init__.py": "from . import times",
        "pkg/times.py": "from pkg.other import ROUND\nLONG = 7",
        "pkg/other.py": "from .times import ROUND",
    }
    assert limit_of("import pkg\nLIMIT = pkg.times.LONG", **files) == 7
    assert limit_of("from pkg.times import ROUND as LIMIT") is None


def test_nothing_is_run(limit_of, tmp_path):
    assert limit_of("LIMIT = open('ran', 'w').write('x')") is None
    assert not (tmp_path / "ran").exists()
