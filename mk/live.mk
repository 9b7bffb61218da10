# Real engines on the CPU. scripts/engine-env installs each in the user's cache folder.
ENGINE ?= sglang

.PHONY: demo-live test-live bench-client

demo-live: build
	@tests/live/demo $(ENGINE)

test-live: build
	@python3 -B tests/live/live_test.py
	@python3 -B tests/live/wrapped_test.py

BENCHMARKS += bench-client
bench-client: build
	@"$$(scripts/engine-env sglang)/bin/python" -B bench/client/cpu_per_token.py $(STEPSCOPE)
