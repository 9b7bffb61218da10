stepscope_library(tables timeline fusion)
