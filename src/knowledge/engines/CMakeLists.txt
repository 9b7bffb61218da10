stepscope_library(engines core)
