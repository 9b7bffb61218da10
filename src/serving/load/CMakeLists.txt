stepscope_library(load server metrics requests simdjson::simdjson)
