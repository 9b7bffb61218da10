stepscope_library(accuracy core io load net render)
