stepscope_library(api diff exporter findings html)
stepscope_optimise_lightly(api)
