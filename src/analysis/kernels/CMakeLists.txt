stepscope_library(kernels timeline fusion)
