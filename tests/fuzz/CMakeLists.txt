# Only for the linters: `run` builds the fuzzers.
add_library(fuzzers OBJECT EXCLUDE_FROM_ALL checkpoint_fuzzer.cc console_fuzzer.cc launch_fuzzer.cc log_fuzzer.cc
            pages_fuzzer.cc reader_fuzzer.cc reply_fuzzer.cc requests_fuzzer.cc)
target_link_libraries(fuzzers PRIVATE test_support console kineto llm load logs request_files scrapes server workload)
set_target_properties(fuzzers PROPERTIES UNITY_BUILD OFF)
