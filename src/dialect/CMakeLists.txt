stepscope_library(dialect base PkgConfig::re2 tomlplusplus::tomlplusplus)
