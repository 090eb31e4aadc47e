# Each target installs what it lacks, or says how to get it. docs/commands.md describes them.

CARGO ?= cargo
# Name another binary to use that one and build none.
WASMILL ?= target/release/wasmill
FUZZ_SECONDS ?= 600
# Empty for all of fuzz/targets.
FUZZ_TARGET ?=
LANGUAGES := c go js python
GUEST_CARGO := $(CURDIR)/scripts/guest-cargo
NATIVELY_TESTED := guest-sdk/rust samples/rust
GUEST_WORKSPACES := $(NATIVELY_TESTED) tests/guests tests/conformance/rust benches/guests

# Runs a command in each of some folders, and stops at the first failure.
in-each = set -e; for folder in $(1); do echo "== $$folder"; (cd $$folder && $(2)); done
# Runs a task of each SDK but Rust's; Python's cover the benchmarks' scripts too, and JavaScript's the dashboard. They generate their bindings with the binary of the dev profile.
sdk-task = set -e; for language in $(LANGUAGES); do echo "== $$language"; WASMILL="$(CURDIR)/target/debug/wasmill" guest-sdk/$$language/tasks $(1); done

.PHONY: build samples demo test test-kafka test-cluster test-postgres fuzz lint fmt bench target/release/wasmill
# The steps share one target folder and its lock, so -j would gain nothing.
.NOTPARALLEL:

build: target/release/wasmill

target/release/wasmill:
	@scripts/setup host
	$(CARGO) build --release --locked --package wasmill

samples: $(WASMILL)
	@scripts/setup guests
	WASMILL="$(WASMILL)" scripts/build-guests samples

demo: $(WASMILL)
	@scripts/setup guests
	WASMILL="$(WASMILL)" scripts/build-guests samples rust
	"$(WASMILL)" run samples/jobs/late-flights.toml --fresh

test:
	@scripts/setup host guests python kafka s3 postgres duckdb browser logs
	$(CARGO) test --workspace --locked
	@$(call in-each,$(NATIVELY_TESTED),"$(GUEST_CARGO)" test --workspace --locked)
	@$(call sdk-task,test)
	scripts/check-install

test-kafka:
	@scripts/setup host guests kafka s3
	$(CARGO) test --workspace --locked --test it -- kafka:: s3::

test-cluster:
	@scripts/setup host guests kafka s3 postgres
	$(CARGO) test --workspace --locked --test it -- cluster::

test-postgres:
	@scripts/setup host guests kafka s3 postgres
	$(CARGO) test --workspace --locked --test it -- postgres::

fuzz:
	@scripts/setup host
	scripts/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGET)

lint:
	@scripts/setup host guests linters
	$(CARGO) fmt --all --check
	$(CARGO) fmt --manifest-path fuzz/Cargo.toml --check
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings
	$(CARGO) clippy --package wasmill --no-default-features --locked -- -D warnings
	@$(call in-each,$(GUEST_WORKSPACES),"$(GUEST_CARGO)" fmt --all --check)
	@$(call in-each,$(GUEST_WORKSPACES),"$(GUEST_CARGO)" clippy --workspace --locked --target wasm32-unknown-unknown -- -D warnings)
	@$(call in-each,$(NATIVELY_TESTED),"$(GUEST_CARGO)" clippy --workspace --locked --all-targets -- -D warnings)
	$(CARGO) build --workspace --locked --bins --tests
	@$(call sdk-task,lint)

fmt:
	@scripts/setup host guests linters
	$(CARGO) fmt --all
	$(CARGO) fmt --manifest-path fuzz/Cargo.toml
	@$(call in-each,$(GUEST_WORKSPACES),"$(GUEST_CARGO)" fmt --all)
	@$(call sdk-task,fmt)

bench: samples
	@scripts/setup guests flink kafka s3 postgres duckdb
	scripts/build-guests benches
	scripts/build-guests languages
	$(CARGO) build --release --locked --workspace --bins --example copy_loop
	benches/run --publish
	benches/run nexmark --publish
	benches/run everyday --publish
	benches/run interfaces --publish
	benches/run growth --publish
	benches/run scaling --publish
	benches/run scale
	benches/run disk_state
	benches/run backpressure
	benches/run metrics --publish
	benches/run files --publish
	benches/run kafka
	benches/run postgres --publish
	benches/run http --publish
	benches/run cluster --publish
	benches/run languages speed start memory
	$(CARGO) bench --workspace --locked --bench boundary --bench hot_paths
