.PHONY: package gpu-checks install

PREFIX ?= /usr/local

# A wheel and a tarball in dist/, each with all its libraries.
package: build
	@packaging/package

# One archive in dist/ that runs tests/gpu/run on a bare GPU machine.
gpu-checks: package
	@tests/gpu/pack

install: build
	@cmake --install build/release --prefix "$(PREFIX)" --strip
