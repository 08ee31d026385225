# Each target does its own set-up: system packages, a virtual environment in .venv, and a build in build/.
# After a build, the checkout works in place, with nothing to install:
#
#   PYTHONPATH=python .venv/bin/python -c "import supple"
#   python/supple/bin/supple --help
#
# ARGS goes to the program that a target runs: make bench ARGS="--rows 'bert*'", or ARGS="--parts fusion"

PYTHON ?= python3
JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 600

RUNTIME_PACKAGES := libprotozero-dev libcli11-dev libfmt-dev nlohmann-json3-dev libxxhash-dev libdlpack-dev \
                    opencl-c-headers
BUILD_PACKAGES := g++ cmake ninja-build ccache llvm-22-dev liblld-22-dev lld-22 libpolly-22-dev libisl-dev \
                  libzstd-dev zlib1g-dev $(RUNTIME_PACKAGES)
CROSS_PACKAGES := g++-aarch64-linux-gnu cmake ninja-build $(RUNTIME_PACKAGES)
TEST_PACKAGES := libgtest-dev libgmock-dev pocl-opencl-icd ocl-icd-libopencl1 oclgrind pkgconf qemu-user openmpi-bin \
                 chromium
SANITIZER_PACKAGES := clang-22 libclang-rt-22-dev llvm-22
LINT_PACKAGES := clang-format-22 clang-tidy-22
# Debian's own Python comes without its headers and without venv.
ifeq ($(shell command -v $(PYTHON) || echo /usr/bin/python3),/usr/bin/python3)
BUILD_PACKAGES += python3-dev python3-venv
endif

VENV := .venv/bin
RUN := PYTHONPATH=$(CURDIR)/python $(VENV)/python
SANITIZED := -G Ninja -DSUPPLE_BUILD_TESTS=ON --log-level=WARNING
CXX_FILES = $(shell find src include tests examples benchmarks -name '*.[ch]pp' -o -name '*.[ch]' | sort)
TIDY_FILES ?= $(filter %.cpp %.c,$(CXX_FILES))

# With the same base and the same name for the compiler, checkouts and the wheel's build share compiled objects.
export CXX
export CCACHE_BASEDIR ?= $(CURDIR)
# What these compile is not worth a place in the user's cache.
test-differential test-gpu gpu-check operators-page bench footprint: export SUPPLE_CACHE_LIMIT = 0
# PyTorch brings NVRTC.
test-gpu gpu-check: export CUDA_HOME ?= $(wildcard $(CURDIR)/.venv/lib/*/site-packages/nvidia/cu13)

.PHONY: build demo generate test test-models test-install test-slow test-differential test-sanitizers fuzz bench \
        footprint lint lint-format lint-python lint-tidy format wheel clean build-packages configure-tests \
        configure-address operators-page cross test-emulated test-op-db fuzz-kernels test-kernels test-gpu gpu-check \
        digits fine-tune test-gradients audit
.NOTPARALLEL:

build: build-packages .venv/installed/requirements.txt
	@test -f build/build.ninja || cmake -S . -B build -G Ninja -DSUPPLE_BUILD_PYTHON=ON
	@grep -q '^SUPPLE_BUILD_PYTHON:BOOL=ON' build/CMakeCache.txt || cmake -S . -B build -DSUPPLE_BUILD_PYTHON=ON
	cmake --build build -j $(JOBS) --target supple_command _native _reference

demo: build .venv/installed/examples/requirements.txt
	$(RUN) examples/demo.py $(ARGS)

# The first run exports distilgpt2, which needs PyTorch.
generate: build .venv/installed/examples/requirements.txt .venv/installed/benchmarks/requirements.txt
	PYTHONPATH=$(CURDIR)/python:$(CURDIR) $(VENV)/python examples/generate.py $(ARGS)

digits: build .venv/installed/examples/requirements.txt
	$(RUN) examples/digits.py $(ARGS)

fine-tune: build .venv/installed/examples/requirements.txt
	$(RUN) examples/fine_tune.py $(ARGS)

# The runtime and the runner for AArch64. With their stubs, this checkout emits libraries and executables for it.
cross:
	@scripts/system-packages $(CROSS_PACKAGES)
	test -f build-aarch64/build.ninja || \
	  cmake -S . -B build-aarch64 -G Ninja --toolchain cmake/aarch64.cmake -DSUPPLE_BUILD_COMPILER=OFF
	cmake --build build-aarch64 -j $(JOBS)
	@mkdir -p build/lib && cp -r build-aarch64/lib/supple-stubs build/lib/

test: configure-tests cross .venv/installed/examples/requirements.txt
	cmake --build build -j $(JOBS)
	build/tests/supple_tests --gtest_brief=1
	$(RUN) -m pytest --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder $(ARGS)

# Slow: it downloads and exports the real models.
test-models: build cross .venv/installed/tests/requirements.txt .venv/installed/benchmarks/requirements.txt \
             .venv/installed/examples/requirements.txt
	@scripts/system-packages qemu-user
	$(RUN) -m pytest tests/models $(ARGS)

# Installs the wheel, and the last commit through git, in fresh environments outside the checkout.
test-install: wheel .venv/installed/tests/requirements.txt
	@scripts/system-packages qemu-user
	$(VENV)/python -m pytest tests/install $(ARGS)

# The few tests that need gigabytes of memory, or minutes.
test-slow: configure-tests
	cmake --build build -j $(JOBS)
	$(RUN) -m pytest -m slow $(ARGS)

# 5,000 random graphs. For others: ARGS="--first 5000 --count 100"
test-differential: build .venv/installed/tests/requirements.txt
	$(RUN) -m tests.differential.run $(ARGS)

# Every node case and 500 random graphs, on an emulated Cortex-A53. Or: ARGS="--target x86-64 --cpu Nehalem"
test-emulated: build cross .venv/installed/tests/requirements.txt
	@scripts/system-packages qemu-user
	PYTHONPATH=python:tests/support $(VENV)/python -m tests.differential.emulated $(ARGS)

# Every node case and 5,000 random graphs on OpenCL; then the schedules under Oclgrind and on the mock of CUDA.
# On a real GPU: ARGS="--device cuda". PoCL builds the many small kernels sooner if it does not optimise them.
# It never unmaps one, and a process can map only some 13,000, so the work goes in parts.
conform = seq 20 | $(2) PYTHONPATH=python:tests/support xargs -P $(JOBS) -I % \
            $(VENV)/python -m tests.gpu.conformance $(1) --part %/20 $(ARGS)
test-gpu: configure-tests
	cmake --build build -j $(JOBS)
	$(call conform,--schedules --nodes 1)
	$(call conform,--graphs 5000,POCL_EXTRA_BUILD_FLAGS=-cl-opt-disable POCL_WORK_GROUP_METHOD=loops POCL_KERNEL_CACHE=0)
	SUPPLE_TEST_SEEDS="0 300" build/tests/supple_tests --gtest_filter='OpenCl.*'
	$(RUN) -m pytest -m slow tests/gpu

# Packs build/gpu-check/gpu_check, which runs on any GPU's host with PyTorch, and then runs it here: in full if
# there is an NVIDIA GPU, and else as a rehearsal on OpenCL. ARGS goes to the packer.
gpu-check: configure-tests
	cmake --build build -j $(JOBS) --target _native supple_runtime
	$(RUN) -m benchmarks.gpu_check.pack build/gpu-check --runtime build/lib/libsupple_runtime.so $(ARGS)
	cd build/gpu-check && $(CURDIR)/$(VENV)/python -m gpu_check $(if $(wildcard /dev/nvidia0),,--rehearse --every 10)

test-sanitizers: configure-address
	cmake --build build-address -j $(JOBS) --target supple_tests
	LSAN_OPTIONS=suppressions=tests/leaks.supp build-address/tests/supple_tests --gtest_brief=1 $(ARGS)
	cmake -S . -B build-thread $(SANITIZED) -DSUPPLE_SANITIZE=thread
	cmake --build build-thread -j $(JOBS) --target supple_tests
	TSAN_OPTIONS="halt_on_error=1 die_after_fork=0" build-thread/tests/supple_tests --gtest_brief=1

# The corpus grows from run to run. A finding is saved in build-address/: give it to the fuzzer to see it again.
fuzz: configure-address | build-address/corpus
	cmake --build build-address -j $(JOBS) --target import_fuzzer
	ASAN_OPTIONS=detect_stack_use_after_return=0 \
	  build-address/import_fuzzer build-address/corpus -artifact_prefix=build-address/ -max_len=8192 \
	  -max_total_time=$(FUZZ_SECONDS) -entropic_scale_per_exec_time=1 -timeout=60 \
	  -malloc_limit_mb=1100 -rss_limit_mb=4096 $(ARGS)

fuzz-kernels: configure-address
	cmake --build build-address -j $(JOBS) --target kernel_fuzzer
	@mkdir -p build-address/kernel-corpus
	ASAN_OPTIONS=detect_stack_use_after_return=0 \
	  build-address/kernel_fuzzer build-address/kernel-corpus examples/kernels tests/fuzz/kernels \
	  -dict=tests/fuzz/kernel.dict -artifact_prefix=build-address/ -max_len=2048 \
	  -max_total_time=$(FUZZ_SECONDS) -entropic_scale_per_exec_time=1 -timeout=60 $(ARGS)

# 1,000 random kernels, and as many with random schedules. For others: SUPPLE_TEST_SEEDS="1000 1050"
test-kernels: configure-tests
	cmake --build build -j $(JOBS) --target supple_tests
	SUPPLE_TEST_SEEDS="$(or $(SUPPLE_TEST_SEEDS),0 1000)" build/tests/supple_tests --gtest_filter='RandomKernels.*'

# The gradients of 2,000 random graphs and 200 random kernels, against finite differences.
test-gradients: configure-tests
	cmake --build build -j $(JOBS) --target supple_tests
	SUPPLE_TEST_SEEDS="0 2000" build/tests/supple_tests --gtest_filter='RandomGradients.OfGraphs*'
	SUPPLE_TEST_SEEDS="0 200" build/tests/supple_tests --gtest_filter='RandomGradients.OfKernels*'

build-address/corpus: | build .venv/installed/tests/requirements.txt
	$(RUN) -m tests.fuzz.seeds $@

# Writes docs/pytorch-operators.md. For some entries only: ARGS="add nn.functional.gelu --samples 99"
test-op-db: build .venv/installed/tests/requirements.txt
	$(RUN) -m tests.pytorch.op_db $(ARGS)

# Writes docs/operators.md.
operators-page: build .venv/installed/tests/requirements.txt
	$(RUN) -m tests.onnx.operators_page

bench: build .venv/installed/benchmarks/requirements.txt .venv/installed/examples/requirements.txt
	$(RUN) -m benchmarks.run $(ARGS)

# Every op on each device and each peer. It writes build/audit.html, and the tables of docs/audit.md.
audit: build .venv/installed/benchmarks/requirements.txt
	@scripts/system-packages pocl-opencl-icd ocl-icd-libopencl1
	$(RUN) -m supple.audit --json -o build/audit.json --html build/audit.html $(ARGS)
	$(RUN) -m benchmarks.audit_page build/audit.json

footprint: build .venv/installed/benchmarks/requirements.txt
	$(RUN) -m benchmarks.footprint $(ARGS)

lint: lint-format lint-python lint-tidy

lint-format:
	@scripts/system-packages $(LINT_PACKAGES)
	@clang-format-22 --dry-run --Werror $(CXX_FILES)

lint-python: .venv/installed/requirements.txt .venv/installed/tests/requirements.txt
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	$(VENV)/mypy

# For a few files: make lint-tidy TIDY_FILES="src/base/*.cpp"
lint-tidy: configure-tests
	@scripts/system-packages $(LINT_PACKAGES)
	@printf '%s\n' $(TIDY_FILES) | xargs -P $(JOBS) -n 1 clang-tidy-22 -p build --quiet

format: .venv/installed/tests/requirements.txt
	@scripts/system-packages $(LINT_PACKAGES)
	@clang-format-22 -i $(CXX_FILES)
	$(VENV)/ruff check --select I --fix
	$(VENV)/ruff format

wheel: build-packages cross | $(VENV)/python
	rm -f dist/supple-*.whl
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(VENV)/python -m pip wheel --no-deps --wheel-dir dist . \
	  --config-settings cmake.define.SUPPLE_CROSS_STUBS=$(CURDIR)/build-aarch64/lib/supple-stubs

clean:
	rm -rf build build-* dist python/supple/bin python/supple/*.so python/*.dist-info

build-packages:
	@scripts/system-packages $(BUILD_PACKAGES)

configure-tests: build-packages .venv/installed/requirements.txt .venv/installed/tests/requirements.txt
	@scripts/system-packages $(TEST_PACKAGES)
	cmake -S . -B build -G Ninja -DSUPPLE_BUILD_PYTHON=ON -DSUPPLE_BUILD_TESTS=ON --log-level=WARNING

configure-address: build-packages
	@scripts/system-packages $(TEST_PACKAGES) $(SANITIZER_PACKAGES)
	cmake -S . -B build-address $(SANITIZED) -DSUPPLE_SANITIZE=address -DCMAKE_CXX_COMPILER=clang++-22

$(VENV)/python: | build-packages
	$(PYTHON) -m venv .venv

# A copy of each list of requirements marks it as installed.
.venv/installed/%: % | $(VENV)/python
	$(VENV)/python -m pip install --quiet --disable-pip-version-check --requirement $<
	@mkdir -p $(@D) && cp $< $@
