include(${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
stepscope_library(core fmt::fmt nlohmann_json::nlohmann_json Threads::Threads PkgConfig::re2 tomlplusplus::tomlplusplus)
stepscope_embed(core ${PROJECT_SOURCE_DIR}/resources)
set_source_files_properties(version.cc PROPERTIES COMPILE_DEFINITIONS STEPSCOPE_VERSION="${PROJECT_VERSION}")
