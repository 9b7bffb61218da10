stepscope_library(logs io servers)
