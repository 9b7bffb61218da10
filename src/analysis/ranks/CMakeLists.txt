stepscope_library(ranks runs)
