stepscope_library(capture accuracy console handover load PkgConfig::isal PkgConfig::re2)
