stepscope_library(ranks layers runs)
