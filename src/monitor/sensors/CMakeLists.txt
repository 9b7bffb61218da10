stepscope_library(sensors metrics os PkgConfig::re2 ${CMAKE_DL_LIBS})
