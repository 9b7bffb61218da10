stepscope_library(exporter runs triage io sqlite)
