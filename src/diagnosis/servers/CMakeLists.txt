stepscope_library(servers console rules)
