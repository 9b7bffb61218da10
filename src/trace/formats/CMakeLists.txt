stepscope_library(formats captures engines kineto)
