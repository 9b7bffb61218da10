stepscope_library(top io core observer net render)
