stepscope_library(ranks inputs)
