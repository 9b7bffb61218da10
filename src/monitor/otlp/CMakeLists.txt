stepscope_library(otlp console metrics net os)
