stepscope_library(console engines secrets PkgConfig::re2)
