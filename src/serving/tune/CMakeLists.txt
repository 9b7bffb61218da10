stepscope_library(tune profile results rules vitals render)
