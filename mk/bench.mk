# The reader: its benchmarks and its fuzzer. docs/traces.md describes both.
.PHONY: bench-traces bench-reader fuzz
FUZZ_SECONDS ?= 300

bench: bench-traces bench-reader

# BENCH_FLAGS=--help lists the options.
bench-traces: build
	@scripts/setup python3 isal gzip time
	@python3 bench/compare.py $(STEPSCOPE) $(BENCH_FLAGS)

bench-reader: configure
	@cmake --build build/release -j $(JOBS) --target reader_bench
	@build/release/bin/reader_bench

fuzz:
	@tests/fuzz/run $(FUZZ_SECONDS)
