stepscope_library(wrapper base)
