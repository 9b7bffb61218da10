stepscope_library(api accuracy bench diff exporter html logs profile sensors servers triage tune)
stepscope_optimise_lightly(api)
