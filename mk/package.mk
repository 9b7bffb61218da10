.PHONY: package install

PREFIX ?= /usr/local

# A wheel and a tarball in dist/, each with all its libraries.
package: build
	@packaging/package

install: build
	@cmake --install build/release --prefix "$(PREFIX)" --strip
