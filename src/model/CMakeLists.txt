stepscope_library(model base)
