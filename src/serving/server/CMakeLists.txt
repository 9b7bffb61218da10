stepscope_library(server engines handover net os secrets PkgConfig::yaml)
