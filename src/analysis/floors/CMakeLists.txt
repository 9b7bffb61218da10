stepscope_library(floors runs kernels steps layers roofline llm rules)
