stepscope_library(import model simdjson::simdjson PkgConfig::isal)
target_compile_options(import PRIVATE $<$<CONFIG:Release>:-O3>)
