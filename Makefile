# Each target installs what it lacks, or says how to get it. docs/commands.md describes them.

CARGO ?= cargo
# Name another binary to use that one and build none.
WASMILL ?= target/release/wasmill
TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/wasmill-tools
PYTHON_TOOLS := $(TOOLS)/python-lint/bin
PYTHON_SOURCES = $(shell find . \( -name target -o -name '.?*' \) -prune -o -name '*.py' -print)
GUEST_CARGO := $(CURDIR)/scripts/guest-cargo
NATIVELY_TESTED := guest-sdk/rust samples/rust
GUEST_WORKSPACES := $(NATIVELY_TESTED) tests/guests benches/guests

# Runs a command in each of some folders, and stops at the first failure.
in-each = set -e; for folder in $(1); do echo "== $$folder"; (cd $$folder && $(2)); done

.PHONY: build samples demo test test-kafka lint fmt bench target/release/wasmill
# The steps share one target folder and its lock, so -j would gain nothing.
.NOTPARALLEL:

build: target/release/wasmill

target/release/wasmill:
	@scripts/setup host
	$(CARGO) build --release --locked --package wasmill

samples: $(WASMILL)
	@scripts/setup guests
	WASMILL="$(WASMILL)" scripts/build-guests samples

demo: samples
	"$(WASMILL)" run samples/jobs/late-flights.toml --fresh

test:
	@scripts/setup host guests python kafka
	$(CARGO) test --workspace --locked
	@$(call in-each,$(NATIVELY_TESTED),"$(GUEST_CARGO)" test --workspace --locked)
	scripts/check-install

test-kafka:
	@scripts/setup host guests kafka
	$(CARGO) test --workspace --locked --test it -- kafka:: s3::

lint:
	@scripts/setup host guests linters
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings
	@$(call in-each,$(GUEST_WORKSPACES),"$(GUEST_CARGO)" fmt --all --check)
	@$(call in-each,$(GUEST_WORKSPACES),"$(GUEST_CARGO)" clippy --workspace --locked --target wasm32-unknown-unknown -- -D warnings)
	@$(call in-each,$(NATIVELY_TESTED),"$(GUEST_CARGO)" clippy --workspace --locked --all-targets -- -D warnings)
	"$(PYTHON_TOOLS)/ruff" format --no-cache --line-length 120 --check $(PYTHON_SOURCES)
	"$(PYTHON_TOOLS)/ruff" check --no-cache --line-length 120 $(PYTHON_SOURCES)
	"$(PYTHON_TOOLS)/mypy" --cache-dir target/mypy --strict $(PYTHON_SOURCES)

fmt:
	@scripts/setup host guests linters
	$(CARGO) fmt --all
	@$(call in-each,$(GUEST_WORKSPACES),"$(GUEST_CARGO)" fmt --all)
	"$(PYTHON_TOOLS)/ruff" format --no-cache --line-length 120 $(PYTHON_SOURCES)

bench: samples
	@scripts/setup guests flink
	scripts/build-guests benches
	benches/run
	python3 benches/scale.py
	$(CARGO) bench --workspace --locked --bench boundary --bench hot_paths
