.PHONY: bench-monitor

BENCHMARKS += bench-monitor

# CPU, memory and response time of `stepscope run` with 5,000 series.
bench-monitor: build
	@python3 -B bench/monitor/wrapper_cost.py
