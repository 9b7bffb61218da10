stepscope_library(engines base net process secrets tomlplusplus::tomlplusplus)
