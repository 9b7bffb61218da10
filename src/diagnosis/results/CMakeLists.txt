stepscope_library(results engines io secrets)
