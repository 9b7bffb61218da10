stepscope_library(profile accuracy console handover bench llm)
