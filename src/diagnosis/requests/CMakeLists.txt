stepscope_library(requests core)
