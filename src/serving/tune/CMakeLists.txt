stepscope_library(tune profile results)
