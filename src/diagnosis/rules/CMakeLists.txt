stepscope_library(rules findings vitals)
