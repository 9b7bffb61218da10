find_package(ZLIB REQUIRED)
stepscope_test(import LABELS threads DEPS import synth compress ZLIB::ZLIB)
target_sources(import_test PRIVATE document.cc)
