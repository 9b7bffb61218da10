stepscope_library(io core PkgConfig::isal libarchive ${LIBCSV})
