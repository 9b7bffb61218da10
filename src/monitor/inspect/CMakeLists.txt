stepscope_library(inspect engines os)
