stepscope_library(secrets core PkgConfig::re2)
