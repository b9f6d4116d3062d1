# A thin front for CMake; CONTRIBUTING.md describes the targets. Each one first installs the tools and
# the Debian packages that it lacks.

BUILD ?= build
PRESET ?= default
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
TEST_FLAGS ?=
FUZZ_FLAGS ?=
BENCH_FLAGS ?=
SERVE_FLAGS ?=
FILES ?=

# What comes from conda-forge to build or lint with, shared by all presets.
TOOLS := $(abspath $(BUILD))/tools
export PATH := $(TOOLS)/bin:$(PATH)

BUILD_ROOT := $(BUILD)
override BUILD = $(BUILD_ROOT)$(addprefix /,$(filter-out default,$(PRESET)))

NEED = @scripts/install-packages
NEED_TOOLS = @scripts/install-toolchain $(TOOLS)
FROM_CONDA_FORGE = @scripts/install-from-conda-forge
CONFIGURE = cmake --preset $(PRESET) -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)
COMPILE = cmake --build $(BUILD)
PYTHON = PYTHONPATH=tests/support python3 -B
BENCH_PYTHON = PYTHONPATH=tests/support:bench/product python3 -B

# The targets share one build folder, and Ninja uses every core by itself.
.NOTPARALLEL:

# ---- The product

.PHONY: all toolchain demo serve install package clean

all: toolchain
	$(CONFIGURE)
	$(COMPILE) --target dibs_product

toolchain:
	$(NEED) build
	$(NEED_TOOLS) cc cmake

demo: all
	$(NEED) demo
	@scripts/demo $(BUILD)/dibs

serve: all
	$(NEED) demo
	@scripts/serve $(BUILD)/dibs $(BUILD)/demo $(SERVE_FLAGS)

# Only root can refresh the loader's list of libraries, and a staged install must not.
install: all
	cmake --install $(BUILD) --prefix $(PREFIX)
	@[ "$$(id -u)" -ne 0 ] || [ -n "$(DESTDIR)" ] || ldconfig

package: override PRESET = package
package: toolchain
	$(NEED) package
	$(CONFIGURE)
	$(COMPILE) --target dibs_product
	cd $(BUILD) && rm -f *.deb && cpack

clean:
	rm -rf $(BUILD) node_modules

# ---- What Debian 12 lacks: MongoDB, the newest PostgreSQL, and a Boost that has Boost.Bloom

MONGODB := $(abspath $(BUILD))/mongodb
POSTGRESQL := $(abspath $(BUILD))/postgresql
BOOST := $(abspath $(BUILD))/boost

$(MONGODB)/bin/mongodump:
	$(FROM_CONDA_FORGE) $(MONGODB) mongodb mongo-tools

$(POSTGRESQL)/bin/postgres:
	$(FROM_CONDA_FORGE) $(POSTGRESQL) postgresql

$(BOOST)/include/boost/version.hpp:
	$(FROM_CONDA_FORGE) $(BOOST) libboost-headers

# ---- Tests

.PHONY: test test-browser test-faults test-cluster test-arm fuzz

UNITTEST = DIBS=$(BUILD)/dibs $(PYTHON) -m unittest discover --verbose --pattern '*_test.py'

test: toolchain
	$(NEED) test
	$(NEED_TOOLS) c++ node
	$(CONFIGURE) -DDIBS_TESTS=ON
	$(COMPILE)
	ctest --test-dir $(BUILD) --parallel $$(nproc) --output-on-failure --no-tests=error $(TEST_FLAGS)

test-browser: all
	$(NEED) test-browser
	$(UNITTEST) --start-directory tests/web $(TEST_FLAGS)

test-faults:
	DIBS_FAULTS_LONG=1 $(MAKE) test TEST_FLAGS="--tests-regex ^faults/ --verbose $(TEST_FLAGS)"

test-cluster: toolchain $(MONGODB)/bin/mongodump $(POSTGRESQL)/bin/postgres
	$(NEED) test test-cluster
	$(CONFIGURE) -DDIBS_TESTS=ON -DDIBS_POSTGRES=ON -DDIBS_MONGODB=ON
	$(COMPILE) --target cluster_programs
	$(UNITTEST) --start-directory tests/cluster $(TEST_FLAGS)

test-arm: toolchain
	$(NEED) test-arm
	tests/sets/exchange/run $(BUILD)/exchange

fuzz: override PRESET = fuzz
fuzz: toolchain
	$(NEED) test fuzz
	$(CONFIGURE)
	$(COMPILE) --target dibs_fuzzers
	$(PYTHON) tests/fuzz/run.py $(BUILD) $(FUZZ_FLAGS)

# ---- The sources

.PHONY: lint format

LINTERS := $(TOOLS)/linters
LINT = python3 -B lint/run.py --build $(BUILD)

$(TOOLS)/bin/ruff $(TOOLS)/bin/mypy &:
	$(FROM_CONDA_FORGE) $(LINTERS) 'ruff>=0.16' 'mypy>=2.3'
	@mkdir -p $(TOOLS)/bin && ln -sf $(LINTERS)/bin/ruff $(LINTERS)/bin/mypy $(TOOLS)/bin

node_modules/.package-lock.json: package-lock.json
	$(NEED_TOOLS) node
	npm ci --ignore-scripts --no-audit --no-fund

lint: toolchain $(TOOLS)/bin/ruff $(TOOLS)/bin/mypy node_modules/.package-lock.json
	$(NEED) test lint
	$(NEED_TOOLS) node
	$(CONFIGURE) -DDIBS_TESTS=ON -DDIBS_BENCH=ON
	$(LINT) $(FILES)

format: $(TOOLS)/bin/ruff
	$(NEED) lint
	$(LINT) --format $(FILES)

# ---- Measurements

BENCHMARKS := bench-sets bench-product bench-commands bench-http bench-stores

.PHONY: bench $(BENCHMARKS) build-bench-sets report report-measure

bench:
	$(if $(BENCH_FLAGS),$(error Each has flags of its own, so give BENCH_FLAGS to one of $(BENCHMARKS)))
	$(MAKE) $(BENCHMARKS)

build-bench-sets: toolchain $(BOOST)/include/boost/version.hpp
	$(NEED) bench-sets
	$(NEED_TOOLS) c++
	$(CONFIGURE) -DDIBS_BENCH=ON -DDIBS_BOOST=$(BOOST)
	$(COMPILE) --target bench_sets

bench-sets: build-bench-sets
	$(BUILD)/bench/sets/bench_sets $(BENCH_FLAGS)

bench-product: toolchain
	$(NEED) bench-product
	$(CONFIGURE) -DDIBS_BENCH=ON
	$(COMPILE) --target dibs_program bench_calls
	$(BENCH_PYTHON) bench/product --build $(BUILD) $(BENCH_FLAGS)

bench-commands: all
	$(NEED) bench-commands
	$(BENCH_PYTHON) bench/commands --build $(BUILD) $(BENCH_FLAGS)

bench-http: all
	$(NEED) bench-http
	$(BENCH_PYTHON) bench/http --build $(BUILD) $(BENCH_FLAGS)

bench-stores: toolchain $(MONGODB)/bin/mongodump
	$(NEED) test
	$(CONFIGURE) -DDIBS_BENCH=ON -DDIBS_TESTS=ON -DDIBS_POSTGRES=ON -DDIBS_MONGODB=ON
	$(COMPILE) --target bench_stores mongodb_command
	$(BENCH_PYTHON) bench/stores --build $(BUILD) $(BENCH_FLAGS)

report:
	$(NEED) report
	$(PYTHON) report/build.py --output $(BUILD)/report

report-measure: all
	$(NEED) report
	$(PYTHON) report/measure.py $(BUILD)/dibs
	$(MAKE) report
