PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SENDERS := $(VENV)-senders
PYTEST := $(BIN)/pytest --numprocesses auto --dist worksteal
BY_FILE := $(BIN)/pytest --numprocesses auto --dist loadfile

.PHONY: demo demos test test-whole test-checked senders test-systemd test-ros test-aarch64 lint campaign runs walks dialects drawing rs274 mutants monkey bench images clean

demo: $(VENV)/.core
	$(BIN)/elastiq demo

test: $(VENV)/.with-test $(VENV)/.with-view
	ELASTIQ_QUICK=1 $(BY_FILE)

# With the tests marked `slow`, and larger samples.
test-whole: $(VENV)/.with-test $(VENV)/.with-view
	$(BY_FILE)

test-checked: $(VENV)/.with-test
	ELASTIQ_KERNELS=checked $(BY_FILE) tests/kinematics tests/collision tests/ik tests/motion tests/service

# Installs other people's senders, and runs OctoPrint and CNCjs. The small ones then run in `make test`.
senders: $(VENV)/.senders $(SENDERS)/.octoprint $(if $(shell command -v npm),$(SENDERS)/.cncjs)
	ELASTIQ_SENDERS=$(abspath $(SENDERS)) tests/senders/isolated.sh $(BIN)/pytest -rs -m senders tests/senders

# Printrun's own dependencies are those of its GUI.
$(VENV)/.senders: $(VENV)/.with-test
	$(BIN)/pip install --quiet pygrbl-streamer==1.0.5 grbl-streamer==2.0.2 gcode-machine==1.0.3 platformdirs
	$(BIN)/pip install --quiet --no-deps printrun==2.2.0
	touch $@

$(SENDERS)/.octoprint:
	$(PYTHON) -m venv $(SENDERS)/octoprint
	$(SENDERS)/octoprint/bin/pip install --quiet octoprint==1.11.8
	touch $@

$(SENDERS)/.cncjs:
	npm install --prefix $(SENDERS)/cncjs --silent --no-audit --no-fund --ignore-scripts cncjs@1.11.5
	touch $@

test-systemd: $(VENV)/.with-test
	$(BIN)/pytest -m systemd tests/deploy

# With ROS 2 sourced, `pytest -m ros tests/ros` is enough. This builds a ROS first, as root, if it has the recipe.
ROS := $(VENV)-ros
ROS_RECIPE := $(wildcard ../shared/recipes/ros2.sh)
test-ros: $(if $(ROS_RECIPE),$(ROS)/.ready)
	$(if $(ROS_RECIPE),$(ROS)/run pytest -m ros tests/ros,@echo "skipped: there is no recipe for ROS")

$(ROS)/.ready: pyproject.toml
	bash $(ROS_RECIPE) $(ROS) >/dev/null
	tests/ros/build_tf2_msgs.sh $(ROS) >/dev/null
	$(ROS)/venv/bin/pip install --quiet --prefer-binary --editable . pytest pin ros-nav-msgs
	touch $@

test-aarch64:
	tests/deploy/on_aarch64.sh --numprocesses $$(nproc) --dist worksteal \
		tests/native/test_calls.py tests/kinematics tests/ik tests/motion tests/service tests/hardware

lint: $(VENV)/.with-lint $(VENV)/.with-view
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Everything long. RUNS, WALK_S and PROGRAMS size it.
campaign: test-whole runs walks dialects drawing mutants demos monkey

# Random clicks, keys and drags in the view.
ROUNDS ?= 20
monkey: $(VENV)/.with-test $(VENV)/.with-view
	ELASTIQ_MONKEY_ROUNDS=$(ROUNDS) $(BIN)/pytest tests/view -k monkey

# vpype's own files and every other pen style, drawn in real time by two presets.
drawing: $(VENV)/.with-test $(SENDERS)/.vpype
	ELASTIQ_DRAWING=1 PATH="$$PATH:$(abspath $(SENDERS))/vpype/bin" $(BIN)/pytest -s tests/drawing -k installed

$(SENDERS)/.vpype:
	$(PYTHON) -m venv $(SENDERS)/vpype
	$(SENDERS)/vpype/bin/pip install --quiet vpype==1.15.0 vpype-gcode==0.13.0
	touch $@

# Every preset with every method.
demos: $(VENV)/.with-test
	ELASTIQ_ALL_DEMOS=1 $(PYTEST) tests/demo -k every_method

RUNS ?= 10000
runs: $(VENV)/.with-test
	ELASTIQ_RUNS=$(RUNS) $(BIN)/pytest -s tests/campaign -k every_stop
	ELASTIQ_RUNS=$(RUNS) $(PYTEST) tests/service/test_campaign.py -k no_fault

WALK_S ?= 300
walks: $(VENV)/.with-test $(VENV)/.with-physics
	ELASTIQ_WALK_S=$(WALK_S) $(PYTEST) tests/walking/test_physics.py
	TIPPING_MOVES=200 $(PYTEST) tests/walking/test_balance.py

# LinuxCNC's interpreter, from Debian's package. Without it the comparison in `make test` skips.
rs274: $(BIN)/rs274
$(BIN)/rs274: | $(BIN)/pip
	tests/dialects/unpack_rs274.sh $(VENV)

PROGRAMS ?= 10000
dialects: $(VENV)/.with-test $(BIN)/rs274
	ELASTIQ_PROGRAMS=$(PROGRAMS) $(BIN)/pytest -s tests/dialects

GUARDED := firmware_py/elastiq/realtime/guard.py,firmware_py/elastiq/realtime/states.py
mutants: $(VENV)/.with-test
	ELASTIQ_KERNELS=python $(BIN)/coverage run --branch --include=$(GUARDED) -m pytest -q \
		tests/service/test_guard.py tests/service/test_states.py
	$(BIN)/coverage report --fail-under=100
	$(BIN)/python tests/mutants.py tables
	$(BIN)/python tests/mutants.py kernels
	$(BIN)/python tests/mutants.py logic

# The service is measured in a second environment that, like a Pi's, has no SciPy. ONLY="tick wire" runs a part.
bench: $(VENV)/.with-peers $(VENV)/.with-physics $(VENV)/.with-view $(VENV)/.with-test
	$(MAKE) VENV=$(VENV)-bare $(VENV)-bare/.core
	$(BIN)/python -m benchmarks --without-scipy $(VENV)-bare/bin/python $(ONLY)

images: $(VENV)/.with-test $(VENV)/.with-view
	$(BIN)/python -m docs.images.draw

clean:
	rm -rf $(VENV) $(VENV)-bare $(SENDERS) $(ROS) build dist

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.with-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
