stepscope_library(console engines PkgConfig::re2)
