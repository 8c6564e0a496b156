import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import earmark

SOURCE = Path(earmark.__file__).parent
LAYERS = ["errors", "_values", "_results", "_rules", "_queries", "_words", "_stores", "_engine"]
LAYERS += [
    "_upkeep",
    "_bills",
    "_wire",
    "_client",
    "adapters",
    "_lint",
    "_drill",
    "_mcp",
    "_server",
]
NO_IO = {"os", "time", "random", "socket", "sqlite3", "psycopg", "threading", "asyncio", "pathlib"}


def imports_of(layer):
    for file in [*SOURCE.glob(f"{layer}.py"), *SOURCE.glob(f"{layer}/**/*.py")]:
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                yield from ([*node.module.split("."), alias.name] for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_imports_point_downwards(layer):
    used = {parts[1] for parts in imports_of(layer) if parts[0] == "earmark" and parts[1:]}
    assert used <= set(LAYERS[: LAYERS.index(layer) + 1])


@pytest.mark.parametrize("layer", ["_rules", "_queries"])
def test_rules_have_no_clock_and_no_io_of_their_own(layer):
    assert not {parts[0] for parts in imports_of(layer)} & NO_IO


def test_drivers_and_asyncio_load_only_when_used(tmp_path):
    code = (
        "import earmark, sys; heavy = {'psycopg', 'asyncio', 'rich', 'sqlite3'};"
        "print(*heavy & set(sys.modules), end='|');"
        "earmark.connect(sys.argv[1], actor='a'); print(*heavy & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "l.db"], text=True)
    assert output == "|sqlite3\n"


def test_every_exported_name_exists():
    assert [getattr(earmark, name).__name__ for name in earmark.__all__] == earmark.__all__


@pytest.mark.parametrize("name", ["Client", "Hold", "Delegation"])
def test_the_async_twins_have_the_same_documented_signatures(name):
    def methods(cls):
        found = inspect.getmembers(cls, inspect.isfunction)
        return {n: (inspect.signature(f), f.__doc__) for n, f in found if not n.startswith("_")}

    blocking = methods(getattr(earmark, name))
    assert blocking == methods(getattr(earmark, f"Async{name}"))
    assert all(doc for _, doc in blocking.values())


def test_a_type_checker_sees_both_clients(tmp_path):
    pytest.importorskip("mypy", reason="mypy is not installed: pip install '.[dev]'")
    program = tmp_path / "program.py"
    program.write_text(
        inspect.cleandoc("""
        from decimal import Decimal
        from typing import assert_type
        import earmark

        em = earmark.connect()
        with em.reserve("p", 1, ttl="1m") as hold:
            assert_type(hold, earmark.Hold)
            assert_type(hold.amount, Decimal)
        assert_type(em.holds.list(), list[earmark.Hold])
        em.envelopes.set("p", cap="5", limits=[earmark.Limit("1", period="day")])
        em.reserve("p", 1, tll="1m")  # type: ignore[call-arg]

        async def main() -> None:
            em = await earmark.aconnect()
            assert_type(await em.status("p"), earmark.Status)
            async with em.reserve("p", 1) as hold:
                assert_type(hold, earmark.AsyncHold)
                await hold.commit(1)
        """)
    )
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", program], cwd=tmp_path, capture_output=True
    )
    assert checked.returncode == 0, checked.stdout.decode()
