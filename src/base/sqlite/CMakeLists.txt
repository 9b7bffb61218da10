stepscope_library(sqlite core SQLite::SQLite3)
