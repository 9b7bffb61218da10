stepscope_library(deployment results llm)
