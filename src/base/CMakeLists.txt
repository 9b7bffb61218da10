include(${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
stepscope_library(base fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
stepscope_embed(base ${PROJECT_SOURCE_DIR}/resources)
set_source_files_properties(version.cc PROPERTIES COMPILE_DEFINITIONS STEPSCOPE_VERSION="${PROJECT_VERSION}")
