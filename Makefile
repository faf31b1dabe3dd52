PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/bin/uv)
BIN := .venv/bin
WITH_UV := PATH="$(abspath $(dir $(UV))):$$PATH"

.PHONY: run test suite lint browser test-real-model bench lock

run: .venv/installed
	$(BIN)/evals-site up --demo

test: .venv/installed
	$(MAKE) --no-print-directory --jobs 2 lint suite

# Tests start many servers, which would each compile the source, and spend much time waiting on them.
suite: browser
	$(BIN)/python -m compileall -q apps evals_site
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The browser tests use the machine's Chromium, else Debian's, else Playwright's own.
browser: .venv/installed
	@command -v chromium || command -v chromium-browser || command -v google-chrome \
	  || { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq chromium; } \
	  || $(BIN)/playwright install chromium \
	  || echo "Chromium could not be installed, so the browser tests will be skipped."

test-real-model: .venv/installed
	$(WITH_UV) $(BIN)/pytest -m real_model -s

bench: .venv/installed
	$(WITH_UV) $(BIN)/python -m bench $(ARGS)

lock: | $(UV)
	$(UV) pip compile -q pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
	  --no-header --no-annotate -o requirements.lock

.venv/installed: pyproject.toml requirements.lock | $(UV)
	$(UV) venv -q --allow-existing --python $(PYTHON) .venv
	$(UV) pip install -q --python .venv --compile-bytecode -r requirements.lock -e .
	@touch $@

# Debian's Python has neither pip nor ensurepip, so uv's own installer is the last resort.
.tools/bin/uv:
	{ $(PYTHON) -m venv .tools && .tools/bin/pip install -q uv; } \
	  || $(PYTHON) -m pip install -q --upgrade --target .tools uv \
	  || $(PYTHON) -c "import urllib.request as r; print(r.urlopen(r.Request('https://astral.sh/uv/install.sh', headers={'User-Agent': 'make'})).read().decode())" \
	     | UV_UNMANAGED_INSTALL=.tools/bin sh
	@test -x $@
