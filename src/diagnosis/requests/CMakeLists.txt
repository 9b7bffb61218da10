stepscope_library(requests core simdjson::simdjson)
