stepscope_library(history console os render sqlite)
