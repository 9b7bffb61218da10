stepscope_library(otlp base logs metrics net)
