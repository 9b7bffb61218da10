stepscope_library(timeline model dialect catalog)
