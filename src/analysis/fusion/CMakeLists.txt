stepscope_library(fusion catalog)
