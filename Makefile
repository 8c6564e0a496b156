PYTHON ?= python3
# Many tests wait for a process or a lease, so a core keeps two workers busy.
WORKERS ?= $(shell $(PYTHON) -c 'import os; print(min(8, 2 * os.cpu_count()))')
BIN := .venv/bin
# Tests and benchmarks start hundreds of processes, and each would compile the source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test cluster-test simulate lint bench postgres

# The demo has an environment of its own, so that it needn't wait for the test tools.
demo: .venv-demo/installed
	@.venv-demo/bin/earmark demo

test: .venv/installed postgres
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(ARGS)

# Needs the programs that docs/guides/cluster.md lists.
cluster-test: .venv/installed
	EARMARK_TESTS_NEED_ALL_PROGRAMS=1 $(BIN)/pytest --capture=no tests/cluster $(ARGS)

simulate: .venv/installed
	$(BIN)/python -m tests.simulation $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/bench-installed postgres
	$(BIN)/python -m bench $(ARGS)

# Without PostgreSQL and without micromamba, the tests that need it skip and say how to get it.
postgres: .venv/installed
	@$(BIN)/python tests/support/programs.py || ! command -v micromamba >/dev/null \
		|| micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/postgresql" \
			--override-channels --channel conda-forge postgresql \
		|| echo "Could not fetch PostgreSQL; its tests will skip."

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable .
	@touch $@

# Most of what these packages hold is never imported, so it isn't compiled ahead.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable '.[test,dev]'
	@touch $@

.venv/bench-installed: .venv/installed
	$(BIN)/pip install --quiet --editable '.[bench]'
	@touch $@
