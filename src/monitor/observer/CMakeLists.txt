stepscope_library(observer catalog console endpoint handover otlp sensors server snapshot supervisor)
