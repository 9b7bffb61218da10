stepscope_library(os core)
