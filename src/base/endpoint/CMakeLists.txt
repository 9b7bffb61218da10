stepscope_library(endpoint core)
