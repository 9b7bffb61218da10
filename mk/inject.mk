.PHONY: bench-inject
BENCHMARKS += bench-inject

# The injected library's cost for each record, and its memory, against the CUPTI double.
bench-inject: configure
	@scripts/cupti >/dev/null
	@cmake --preset release >/dev/null
	@cmake --build build/release -j $(JOBS) --target inject_bench
	@build/release/bin/inject_bench
