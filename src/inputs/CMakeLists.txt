stepscope_library(inputs import timeline)
