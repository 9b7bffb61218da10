stepscope_library(vendors engines io model os sqlite simdjson::simdjson)
