stepscope_library(formats vendors engines kineto)
