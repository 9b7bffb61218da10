stepscope_library(tune capture)
