.PHONY: bench-monitor bench-history

BENCHMARKS += bench-monitor bench-history

# CPU, memory and response time of `stepscope run` with 5,000 series.
bench-monitor: build
	@python3 -B bench/monitor/wrapper_cost.py

bench-history: build
	@cmake --build build/release -j $(JOBS) --target history_bench
	@scripts/setup chromium
	@"$$(scripts/venv browser playwright==1.55.0)/bin/python" -B bench/history_week.py $(STEPSCOPE)
