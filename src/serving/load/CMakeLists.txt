stepscope_library(load server metrics simdjson::simdjson)
