stepscope_library(api accuracy bench diff exporter html profile sensors triage tune)
stepscope_optimise_lightly(api)
