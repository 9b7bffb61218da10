stepscope_library(handover net os)
