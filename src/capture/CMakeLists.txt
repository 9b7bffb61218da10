stepscope_library(capture accuracy base engines handover load logs net process secrets PkgConfig::isal PkgConfig::re2)
