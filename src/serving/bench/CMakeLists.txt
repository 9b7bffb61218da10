stepscope_library(bench workload latency render results vitals)
