stepscope_library(load base engines net process render simdjson::simdjson)
