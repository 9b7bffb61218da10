stepscope_library(server engines net os secrets)
