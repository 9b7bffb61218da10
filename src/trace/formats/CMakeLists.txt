stepscope_library(formats engines kineto)
