stepscope_library(diff ranks secrets)
