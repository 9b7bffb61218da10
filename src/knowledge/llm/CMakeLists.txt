stepscope_library(llm core io)
