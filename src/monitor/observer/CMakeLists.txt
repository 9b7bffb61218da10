stepscope_library(observer profile catalog console endpoint handover history inspect otlp sensors rules server snapshot supervisor)
