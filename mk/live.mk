# Real engines on the CPU. scripts/engine-env installs each in the user's cache folder.
ENGINE ?= sglang

.PHONY: demo-live demo-tune test-live bench-client

demo-live: build
	@tests/live/demo $(ENGINE)

demo-tune: build
	@tests/live/demo-tune

test-live: build
	@python3 -B tests/live/live_test.py
	@python3 -B tests/live/nsys_test.py
	@python3 -B tests/live/wrapped_test.py

BENCHMARKS += bench-client
bench-client: build
	@"$$(scripts/engine-env sglang)/bin/python" -B bench/client/cpu_per_token.py $(STEPSCOPE) \
	  "$$(scripts/engine-env vllm_parser)"/lib/*/site-packages/vllm/vllm-rs
