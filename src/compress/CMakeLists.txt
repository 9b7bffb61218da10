stepscope_library(compress base PkgConfig::isal)
