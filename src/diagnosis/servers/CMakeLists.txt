stepscope_library(servers console latency rules)
