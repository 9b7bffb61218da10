stepscope_library(observer profile catalog console endpoint handover history inspect logs otlp sensors rules server snapshot supervisor)
