stepscope_library(steps timeline)
