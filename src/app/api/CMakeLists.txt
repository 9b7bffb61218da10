stepscope_library(api exporter html sections)
stepscope_optimise_lightly(api)
