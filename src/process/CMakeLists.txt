stepscope_library(process base)
