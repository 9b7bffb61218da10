stepscope_library(supervisor os)
