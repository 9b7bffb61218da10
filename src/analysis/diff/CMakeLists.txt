stepscope_library(diff ranks results server_diff)
