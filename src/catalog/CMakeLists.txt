stepscope_library(catalog base PkgConfig::re2 tomlplusplus::tomlplusplus)
