stepscope_library(kineto model io simdjson::simdjson)
target_compile_options(kineto PRIVATE $<$<CONFIG:Release>:-O3>)
