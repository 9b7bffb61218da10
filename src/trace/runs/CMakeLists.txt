stepscope_library(runs formats timeline results)
