stepscope_library(load server simdjson::simdjson)
