# Every target sets up what it needs in .venv. Python 3.11 or newer is all that must be there.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
DEV := .venv/.dev
FAULTS ?= 200
AVX2_ONLY := NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES= FAISS_SIMD_LEVEL=AVX2

.PHONY: install demo test check format stubs lock grpcurl chromium faults bench reproduce

install: $(DEV)

$(READY): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable .
	$(BIN)/python -c "import hashmesh_core.engine, hashmesh_core.cells.index"  # compiles the kernels
	touch $@

# torch is not in the lock file, because what it brings along depends on the machine.
$(DEV): $(READY)
	$(BIN)/pip install --quiet --requirement requirements-dev.txt torch==2.13.0
	touch $@

demo: $(READY)
	@$(BIN)/hashmesh demo

# One worker more than two cores need, since the fault tests mostly wait for leases and deadlines.
test: $(DEV)
	PATH="$(CURDIR)/$(BIN):$(CURDIR)/.tools/grpcurl/bin:$$PATH" $(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

check: $(DEV)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python proto/generate.py --check

format: $(DEV)
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format

stubs: $(DEV)
	$(BIN)/python proto/generate.py

# Needs uv.
lock:
	uv pip compile --quiet --no-header --no-annotate --python-version 3.11 --group dev \
		--extra images --extra plots --extra web --extra spark pyproject.toml -o requirements-dev.txt

# Needs micromamba. Without a grpcurl, the tests that use it are skipped, except in CI.
grpcurl:
	command -v grpcurl || test -x .tools/grpcurl/bin/grpcurl || micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/grpcurl" --channel conda-forge grpcurl

# Debian's. Without a chromium, the tests of the web page are skipped, except in CI.
chromium:
	command -v chromium || (apt-get update -qq && apt-get install -qq --no-install-recommends chromium >/dev/null)

faults: $(DEV)
	$(BIN)/python -m tests.faults.run --faults $(FAULTS)

# SENTENCES is a file from examples/text_search. DATA needs caltech101/ too: see docs/photos.md.
bench: $(DEV)
	$(BIN)/pip install --quiet --constraint requirements-dev.txt usearch pymilvus milvus-lite
	$(BIN)/python -m benchmarks.scan $(DATA)
	if grep -q avx512f /proc/cpuinfo; then $(AVX2_ONLY) $(BIN)/python -m benchmarks.scan $(DATA); fi
	$(BIN)/python -m benchmarks.nearest $(DATA) $(if $(SENTENCES),--sentences "$(SENTENCES)")
	$(BIN)/python -m benchmarks.loading
	$(BIN)/python -m benchmarks.photos $(DATA)
	$(BIN)/python -m benchmarks.interfaces
	$(BIN)/python -m benchmarks.latency
	$(BIN)/python -m benchmarks.milvus $(DATA)
	$(BIN)/python -m benchmarks.large $(DATA)
	$(BIN)/python -m benchmarks.soak
	$(BIN)/python -m benchmarks.e2lsh $(DATA)
	$(BIN)/python -m benchmarks.partitions $(DATA)
	$(BIN)/python -m benchmarks.rlsh $(DATA)
	$(BIN)/python -m benchmarks.spark $(DATA)
	$(BIN)/python -m benchmarks.mesh $(DATA)
	$(BIN)/python -m benchmarks.training $(DATA)
	$(BIN)/python -m benchmarks.eval_time

# Writes docs/papers.md. What DATA lacks is downloaded.
reproduce: $(DEV)
	$(BIN)/python -m benchmarks.reproduce "$(or $(DATA),$(HOME)/.cache/hashmesh/data)" $(ARGS)

include deploy/deploy.mk
