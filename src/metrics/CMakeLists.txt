stepscope_library(metrics base)
