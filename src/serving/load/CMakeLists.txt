stepscope_library(load server render simdjson::simdjson)
