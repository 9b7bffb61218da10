stepscope_library(endpoint base)
