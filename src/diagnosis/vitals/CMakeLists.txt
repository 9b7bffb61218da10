stepscope_library(vitals deployment engines)
