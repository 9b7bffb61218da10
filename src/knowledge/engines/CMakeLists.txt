stepscope_library(engines core metrics)
