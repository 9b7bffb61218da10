stepscope_library(request_files io latency results)
