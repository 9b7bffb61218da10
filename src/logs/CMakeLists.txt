stepscope_library(logs base PkgConfig::re2 tomlplusplus::tomlplusplus)
