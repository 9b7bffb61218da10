stepscope_library(supervisor core)
