# VENV=path uses another virtual environment.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
GATE := tuning_db/baseline.toml --baseline tuning_db/baseline.jsonl

LAYER := $(wildcard tuner/common/* tuner/layer/*/* tuner/agent/*) tuner/layer/flags.txt
C_FILES := $(filter %.c %.h,$(LAYER)) $(wildcard tests/layer/*.[ch] tests/agent/*.c benchmarks/*.c) examples/plain_app.c

.PHONY: demo tune test test-layer test-boards test-release test-report test-docs test-drivers test-minimums lint lint-layer check baseline bench wheels device

demo: device  ## speed up the C example
	$(CC) -O2 examples/plain_app.c -lOpenCL -o plain_app
	$(BIN)/lwstune run -- ./plain_app 4000

tune: device  ## tune the smoke suite
	$(BIN)/lwstune tune smoke

test: device $(VENV)/.dev  ## run the tests on a real OpenCL device
	$(BIN)/pytest -q -n 2 --dist worksteal

test-layer: device $(VENV)/.dev  ## the C library under sanitizers, a fuzzer, and qemu for Arm
	$(BIN)/pytest -q -n 2 tests/check_layer_builds.py

test-boards: device $(VENV)/.dev  ## --on over real ssh, both ends of the link fuzzed, and Debian's arm64 PoCL under qemu
	$(BIN)/pytest -q -n 2 --dist worksteal tests/check_arm_board.py tests/check_boards.py tests/check_agent_fuzzing.py

test-report: $(VENV)/.dev  ## the HTML report, in Chromium
	$(BIN)/pytest -q tests/check_report_in_browser.py

test-docs: device $(VENV)/.dev  ## the commands and code in the README and the manual
	$(BIN)/pytest -q -n 2 --dist worksteal tests/check_docs.py

DRIVER_TESTS := $(patsubst %,tests/test_%.py,capture device_facts drivers examples hooks kernel layer non_uniform ops) \
	tests/test_tune_command.py::test_smoke_is_tuned_once_and_then_served \
	tests/kernels/test_multiply.py::test_rounding_by_hand \
	tests/kernels/test_reshape.py::test_the_gpu_pattern_on_common_blocks \
	tests/kernels/test_winograd.py::test_blocks_of_channels_may_start_at_any_element

test-drivers: $(VENV)/.dev  ## a sample of the tests on Intel's CPU runtime and Mesa's rusticl
	sh scripts/other-driver.sh intel $(BIN)/pytest -q -n 2 --dist worksteal $(DRIVER_TESTS) \
		'tests/test_learning.py::test_the_program_cannot_tell[program_released]'
	sh scripts/other-driver.sh rusticl $(BIN)/pytest -q -n 2 --dist worksteal $(DRIVER_TESTS) -k 'not scripted_clock'

MINIMUMS := build/minimums
MINIMUM_TESTS := tests/test_device_facts.py tests/test_hooks.py tests/test_kernel.py tests/test_store.py \
	tests/test_tune_command.py::test_smoke_is_tuned_once_and_then_served

test-minimums: device $(MINIMUMS)/.installed  ## a sample of the tests, with the oldest dependencies that we declare
	$(MINIMUMS)/bin/pytest -q -n 2 $(MINIMUM_TESTS)

$(MINIMUMS)/.installed: pyproject.toml setup.py
	$(PYTHON) -m venv --clear $(MINIMUMS)
	$(MINIMUMS)/bin/python scripts/minimum-versions.py >$(MINIMUMS)/constraints.txt
	$(MINIMUMS)/bin/pip install -q -c $(MINIMUMS)/constraints.txt -e . hypothesis psutil pytest pytest-xdist
	touch $@

lint-layer:
	$(PYTHON) scripts/check-includes.py tuner
	clang-format --dry-run --Werror $(C_FILES)
	ls $(filter %.c,$(LAYER)) | xargs -P 2 -I FILE clang-tidy --quiet FILE -- -std=gnu11 -D_GNU_SOURCE -Ituner -Ituner/layer

test-release: device $(VENV)/.dev  ## the earlier releases, taken from git, against this tree
	$(BIN)/pytest -q -n 2 --dist loadfile tests/release/against_0_1.py tests/release/against_0_2.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check: device  ## gate the built-in kernels against the baseline in git
	$(BIN)/lwstune check $(GATE) --any-device --code-only

baseline: device  ## accept today's kernels as the baseline
	rm -f tuning_db/baseline.jsonl
	$(BIN)/lwstune check $(GATE) --update

bench: device $(VENV)/.bench  ## each kernel's share of copy bandwidth
	$(BIN)/python benchmarks/bandwidth.py
	$(BIN)/python benchmarks/network_bandwidth.py

wheels: $(VENV)/.wheels  ## the source archive, and wheels for x86-64 and Arm Linux, in dist/
	rm -rf dist
	sh scripts/build-wheels.sh $(BIN)/python dist

# The tests start hundreds of processes, which would each compile the package where PYTHONDONTWRITEBYTECODE is set.
device: $(VENV)/.installed
	@$(BIN)/python -m compileall -q tuner/lwstune
	@sh scripts/ensure-device.sh $(BIN)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml setup.py $(LAYER) | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.dev $(VENV)/.bench $(VENV)/.wheels: $(VENV)/.%: $(VENV)/.installed
	$(BIN)/python -m pip install -q -e '.[$*]'
	touch $@
