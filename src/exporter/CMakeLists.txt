stepscope_library(exporter inputs ranks compress SQLite::SQLite3)
