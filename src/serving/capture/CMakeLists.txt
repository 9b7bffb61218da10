stepscope_library(capture accuracy console handover bench llm)
