stepscope_library(captures engines io model os sqlite simdjson::simdjson)
