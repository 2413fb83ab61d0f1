# Each target installs what it needs into a virtual environment of its own making.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
LAYERS = driver_api lang api cudax tools
IN_PARALLEL = -n auto --maxprocesses 8 --dist loadfile

.PHONY: demo test test-slow test-gpu test-opencl gpu-rehearsal test-newest-python test-arm test-windows
.PHONY: test-hip test-webgpu lint docs bench wheel-test clean
.PRECIOUS: $(VENV)/with-%

demo: $(VENV)/installed
	$(BIN)/clcuda demo

test: $(VENV)/with-test
	$(BIN)/pytest -q -m "not slow and not gpu and not opencl" $(IN_PARALLEL) $(TESTS)

test-slow: $(VENV)/with-test
	$(BIN)/pytest -q -m "slow and not gpu and not opencl" $(IN_PARALLEL) $(TESTS)

test-gpu: $(VENV)/with-test
	$(BIN)/pytest -q -m gpu $(TESTS)

# On opencl:0, which needs a driver such as PoCL. Only a thread can time out a kernel that hangs.
test-opencl: $(VENV)/with-test $(VENV)/with-opencl
	$(BIN)/pytest -q -m opencl $(IN_PARALLEL) --timeout 900 --timeout-method thread $(TESTS)

# On lavapipe, a software driver, with and without the optional features.
test-webgpu: $(VENV)/with-test $(VENV)/with-wgpu
	BIN=$(BIN) TESTS="$(TESTS)" .ci/webgpu $(IN_PARALLEL)

# On a stand-in for AMD's runtime, with the real hiprtc.
test-hip: $(VENV)/with-test
	BIN=$(BIN) .ci/hip $(IN_PARALLEL) $(TESTS)

gpu-rehearsal:
	.ci/gpu-rehearsal

# A sample of the CPU tests on other systems. Each script brings its own Python.
test-newest-python test-arm test-windows: test-%:
	TESTS="$(TESTS)" .ci/$*

docs: $(VENV)/with-docs
	$(BIN)/mkdocs build

# mypy needs the layers laid out as the package that they are installed as.
lint: $(VENV)/with-test $(VENV)/with-lint
	mkdir -p build/src/clcuda
	for layer in $(LAYERS); do ln -sfn ../../../$$layer build/src/clcuda/$$layer; done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict -p clcuda
	PYTHONPATH=build/src $(BIN)/lint-imports

bench: $(VENV)/with-test
	benchmarks/install_peers.sh $(BIN)/python build/peers
	$(BIN)/python -m benchmarks $(SECTIONS)

# The demo, as a user has it: installed from the git URL, away from the checkout.
wheel-test:
	set -e; home=$$(mktemp -d); trap 'rm -rf "$$home"' EXIT; \
	$(PYTHON) -m venv "$$home/venv"; \
	"$$home/venv/bin/pip" install -q "git+file://$(CURDIR)"; \
	cd "$$home"; CLCUDA_CACHE_DIR=cache venv/bin/clcuda demo

clean:
	rm -rf $(VENV) build *.egg-info

$(VENV)/installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/with-%: $(VENV)/installed
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
