stepscope_library(findings runs kernels steps layers roofline ranks floors)
