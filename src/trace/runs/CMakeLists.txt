stepscope_library(runs formats timeline secrets)
