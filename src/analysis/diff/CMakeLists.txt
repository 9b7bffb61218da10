stepscope_library(diff ranks)
