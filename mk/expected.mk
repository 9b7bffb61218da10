.PHONY: expected

# Renews the expected reports after a change of output that is meant. Read their diff before committing it.
expected: build
	@STEPSCOPE=$(STEPSCOPE) python3 -B tests/app/pinned/expected_test.py --renew
	@git status --short tests/app/pinned/expected
