stepscope_library(catalog engines io)
