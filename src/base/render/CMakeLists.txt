stepscope_library(render core)
