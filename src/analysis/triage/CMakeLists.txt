stepscope_library(triage findings runs kernels steps layers roofline ranks floors)
