stepscope_library(secrets base PkgConfig::re2)
