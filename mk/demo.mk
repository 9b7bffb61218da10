# make demo: triages a synthetic sample, or TRACE=path.
.PHONY: demo

# Through the environment, so that the shell never reads the path as code.
export TRACE

demo: build
	@rm -rf build/demo && mkdir -p build/demo
	@[ -n "$$TRACE" ] || $(STEPSCOPE) sample build/demo/sample >/dev/null
	@$(STEPSCOPE) triage -- "$${TRACE:-build/demo/sample}"
	@$(STEPSCOPE) triage -o build/demo/report.html -- "$${TRACE:-build/demo/sample}" 2>/dev/null
	@printf '\nThe same report as a page: build/demo/report.html\nNext: $(STEPSCOPE) explain %s\n' "$${TRACE:-build/demo/sample}"
