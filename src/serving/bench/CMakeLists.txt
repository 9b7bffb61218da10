stepscope_library(bench workload render results vitals)
