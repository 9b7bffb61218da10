stepscope_library(runs kineto timeline secrets)
