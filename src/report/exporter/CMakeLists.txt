stepscope_library(exporter runs ranks io SQLite::SQLite3)
