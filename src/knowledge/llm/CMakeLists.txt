stepscope_library(llm core)
