stepscope_library(roofline timeline)
