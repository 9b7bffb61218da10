stepscope_library(runs formats timeline deployment)
