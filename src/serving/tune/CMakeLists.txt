stepscope_library(tune profile results vitals render)
