stepscope_library(vitals engines)
