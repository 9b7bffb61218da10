stepscope_library(capture accuracy console handover load)
