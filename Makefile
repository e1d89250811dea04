PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# With a wheelhouse beside this file, the demo fetches nothing.
$(VENV)/.workstation: PIP += $(if $(wildcard wheelhouse/workstation),--no-index -f wheelhouse/workstation)

.DEFAULT_GOAL := demo
.PHONY: demo test test-gateway lint bench wheelhouse arm-roots fuzz

demo: $(VENV)/.workstation
	$(BIN)/valvewatch demo

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# The quick tests that need only a gateway's install. For another Python, set PYTHON and VENV.
test-gateway: $(VENV)/.gateway-test
	$(BIN)/pytest --numprocesses 2 --dist worksteal tests/edge/sources tests/edge/sinks \
	  tests/edge/mqtt/test_delivery.py tests/edge/mqtt/test_tls.py tests/edge/journal/test_store.py \
	  tests/edge/engine/test_rate.py tests/edge/test_seeds.py -k 'not emulated and not a_valve'

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# DATA is the folder of public data sets; without it only the simulated benchmarks run.
bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(if $(DATA),--data $(DATA))

wheelhouse: $(BIN)/python
	sh tools/wheelhouse.sh $(BIN)/python wheelhouse workstation aarch64 armv7

# Debian's ARM Python with the gateway's wheels, for the tests that run under qemu.
arm-roots: $(BIN)/python
	sh tools/wheelhouse.sh $(BIN)/python build/wheels aarch64 armv7
	sh tools/arm_root.sh $(BIN)/python aarch64 build/wheels/aarch64 build/arm/aarch64
	sh tools/arm_root.sh $(BIN)/python armv7 build/wheels/armv7 build/arm/armv7

fuzz: $(VENV)/.bench
	for target in bundle config commands payloads; do \
	  $(BIN)/python -m fuzz.gateway $$target -max_total_time=30 || exit 1; done
	$(BIN)/python -m fuzz.headers -max_total_time=30

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.bench: benchmarks/requirements.txt $(VENV)/.dev
	$(PIP) --no-deps --requirement $<
	touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/python
	@echo "Installing valvewatch[$*] into $(VENV). The first time takes a few minutes."
	$(PIP) --editable ".[$*]"
	touch $@
