stepscope_library(api accuracy bench diff exporter history html logs profile request_files scrapes sensors servers triage tune)
stepscope_optimise_lightly(api)
