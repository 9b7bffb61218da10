stepscope_library(sensors base metrics PkgConfig::re2 ${CMAKE_DL_LIBS})
