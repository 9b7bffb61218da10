stepscope_library(explain timeline)
