stepscope_library(exporter runs ranks io sqlite)
