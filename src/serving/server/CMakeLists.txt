stepscope_library(server console deployment engines handover logs net os secrets PkgConfig::yaml)
