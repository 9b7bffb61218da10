stepscope_library(observer capture catalog console endpoint handover history inspect otlp sensors server snapshot supervisor)
