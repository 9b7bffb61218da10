stepscope_library(bench workload metrics render)
