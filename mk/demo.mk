# make demo: triages a synthetic log and synthetic traces, or TRACE=path.
.PHONY: demo

# Through the environment, so that the shell never reads the path as code.
export TRACE

demo: build
	@rm -rf build/demo && mkdir -p build/demo
	@[ -n "$$TRACE" ] || $(STEPSCOPE) sample build/demo/sample >/dev/null
	@[ -n "$$TRACE" ] || { $(STEPSCOPE) triage build/demo/sample/server.log && echo; }
	@$(STEPSCOPE) triage -- "$${TRACE:-build/demo/sample}"
	@$(STEPSCOPE) triage -o build/demo/report.html -- "$${TRACE:-build/demo/sample}" 2>/dev/null
	@printf '\nThe same report as a page: build/demo/report.html\nNext: docs/guides/slow-server.md for logs, and docs/tutorial.md for traces\n'
