stepscope_library(catalog engines)
