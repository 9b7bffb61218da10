stepscope_library(diff ranks results)
