stepscope_library(api accuracy bench diff exporter history html logs profile scrapes sensors servers triage tune)
stepscope_optimise_lightly(api)
