stepscope_library(passes model catalog llm)
