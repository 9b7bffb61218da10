stepscope_library(api diff exporter triage html)
stepscope_optimise_lightly(api)
