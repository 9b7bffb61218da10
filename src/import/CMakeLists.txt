stepscope_library(import model simdjson::simdjson PkgConfig::isal)
