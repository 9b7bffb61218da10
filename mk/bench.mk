# Benchmarks of reading and reporting (docs/performance.md), and the fuzzers.
.PHONY: bench-traces bench-captures bench-logs bench-requests bench-reader bench-page fuzz
FUZZ_SECONDS ?= 300

BENCHMARKS += bench-traces bench-captures bench-logs bench-requests bench-reader bench-page

# Each file in mk/ adds to BENCHMARKS. They run one at a time, so that none disturbs another, and all of them even after
# a miss. Then make fails if any did.
bench: build
	@$(MAKE) --no-print-directory --keep-going --jobs=1 $(BENCHMARKS)

# BENCH_FLAGS=--help lists the options.
bench-traces: build
	@scripts/setup python3 isal gzip time
	@python3 -B bench/compare.py $(STEPSCOPE) $(BENCH_FLAGS)

bench-captures: build
	@scripts/setup python3 time
	@python3 -B bench/nsight_capture.py $(STEPSCOPE) "$$(readlink -f "$$(scripts/engine-env nsys)/bin/nsys")"

bench-logs: build
	@scripts/setup python3 time
	@python3 -B bench/server_log.py $(STEPSCOPE)

bench-requests: build
	@scripts/setup python3 time
	@python3 -B bench/many_requests.py $(STEPSCOPE)

bench-reader: configure
	@cmake --build build/release -j $(JOBS) --target reader_bench
	@build/release/bin/reader_bench

bench-page: build
	@scripts/setup chromium
	@"$$(scripts/venv browser playwright==1.55.0)/bin/python" -B bench/page_load.py $(STEPSCOPE)

fuzz:
	@tests/fuzz/run $(FUZZ_SECONDS)
