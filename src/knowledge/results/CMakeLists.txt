stepscope_library(results io)
