# Entry points. Each installs what it lacks, so all of them work on a fresh Debian or Ubuntu machine.
STEPSCOPE := build/release/bin/stepscope
JOBS ?= $(shell nproc)

.PHONY: build configure test lint format sanitize bench clean

build: configure
	@cmake --build build/release -j $(JOBS) --target stepscope

configure:
	@scripts/setup
	@test -f build/release/build.ninja || cmake --preset release

test: configure
	@cmake --build build/release -j $(JOBS)
	@ctest --test-dir build/release -j $(JOBS) --output-on-failure

lint: configure
	@scripts/lint

format:
	@scripts/lint --fix

sanitize:
	@scripts/sanitize

# Files in mk/ add their benchmarks to BENCHMARKS.
bench:

clean:
	rm -rf build dist

include $(sort $(wildcard mk/*.mk))
