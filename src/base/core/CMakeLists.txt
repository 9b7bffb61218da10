include(${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
stepscope_library(core fmt::fmt nlohmann_json::nlohmann_json Threads::Threads PkgConfig::re2 tomlplusplus::tomlplusplus
                  OpenSSL::Crypto ${LIBJSON_C})
stepscope_embed(core ${PROJECT_SOURCE_DIR}/resources)
set_source_files_properties(version.cc PROPERTIES COMPILE_DEFINITIONS STEPSCOPE_VERSION="${PROJECT_VERSION}")
# Boost.Math is slow to compile, so the one file that includes it is not rebuilt with the others.
set_source_files_properties(statistics.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
