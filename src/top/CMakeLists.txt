stepscope_library(top base monitor net render)
