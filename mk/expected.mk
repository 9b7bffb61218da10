.PHONY: expected

# Renews the expected reports after an intended change of output. Read their diff before committing it.
expected: build
	@STEPSCOPE=$(STEPSCOPE) python3 -B tests/app/pinned/expected_test.py --renew
	@cmake --build build/release -j $(JOBS) --target serving_test
	@STEPSCOPE_RENEW_EXPECTED=1 build/release/bin/serving_test --gtest_brief=1 --gtest_filter='*ExpectedReport*'
	@git status --short tests/app/pinned/expected tests/serving/expected
