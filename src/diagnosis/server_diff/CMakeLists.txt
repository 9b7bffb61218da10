stepscope_library(server_diff results servers)
