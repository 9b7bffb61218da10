stepscope_library(render base)
