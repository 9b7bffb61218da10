stepscope_library(metrics core)
