find_package(ZLIB REQUIRED)
stepscope_test(kineto LABELS threads DEPS kineto synth io ZLIB::ZLIB)
target_sources(kineto_test PRIVATE document.cc)
