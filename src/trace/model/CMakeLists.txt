stepscope_library(model core)
