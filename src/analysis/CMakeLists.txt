stepscope_library(analysis inputs tables explain)
