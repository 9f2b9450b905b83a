PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-systemd test-aarch64 lint clean

demo: $(VENV)/.core
	$(BIN)/elastiq demo

test: $(VENV)/.with-test
	$(BIN)/pytest

test-systemd: $(VENV)/.with-test
	$(BIN)/pytest -m systemd tests/deploy

test-aarch64:
	tests/deploy/on_aarch64.sh tests/kinematics tests/ik tests/service tests/hardware

lint: $(VENV)/.with-lint $(VENV)/.with-view
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf $(VENV) build dist

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.with-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
