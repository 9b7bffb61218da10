stepscope_library(metrics core secrets)
