stepscope_library(workload load io)
