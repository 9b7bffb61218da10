stepscope_library(history console findings os render sqlite vitals)
