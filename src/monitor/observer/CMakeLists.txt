stepscope_library(observer capture catalog console endpoint handover otlp sensors server snapshot supervisor)
