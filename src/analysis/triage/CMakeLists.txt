stepscope_library(triage findings latency runs kernels steps layers roofline ranks floors)
