stepscope_library(latency requests rules)
