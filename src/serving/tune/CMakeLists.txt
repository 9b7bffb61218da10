stepscope_library(tune capture results)
