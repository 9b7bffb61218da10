stepscope_library(layers timeline)
