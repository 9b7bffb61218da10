stepscope_library(history os render sqlite)
