stepscope_library(engines base net secrets tomlplusplus::tomlplusplus)
