stepscope_library(timeline model engines catalog passes)
