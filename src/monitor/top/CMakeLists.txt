stepscope_library(top core observer net render)
