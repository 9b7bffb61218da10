# Third-party libraries. scripts/setup installs them on Debian and Ubuntu.
find_package(Threads REQUIRED)

# Every library is looked for before the build fails, so that one command can install all that are missing.
set(missing_packages "")
macro(stepscope_need found package)
  if(NOT ${found})
    list(APPEND missing_packages ${package})
  endif()
endmacro()
macro(stepscope_find name package)
  find_package(${name} QUIET)
  stepscope_need(${name}_FOUND ${package})
endmacro()
macro(stepscope_find_module prefix module package)
  if(PkgConfig_FOUND)
    pkg_check_modules(${prefix} QUIET IMPORTED_TARGET ${module})
  endif()
  stepscope_need(${prefix}_FOUND ${package})
endmacro()

stepscope_find(PkgConfig pkg-config)
stepscope_find(fmt libfmt-dev)
stepscope_find(nlohmann_json nlohmann-json3-dev)
stepscope_find(simdjson libsimdjson-dev)
stepscope_find(tomlplusplus libtomlplusplus-dev)
stepscope_find(CLI11 libcli11-dev)
stepscope_find(CURL libcurl4-openssl-dev)
stepscope_find(OpenSSL libssl-dev)
stepscope_find(SQLite3 libsqlite3-dev)
stepscope_find_module(isal libisal libisal-dev)
stepscope_find_module(re2 re2 libre2-dev)
stepscope_find_module(yaml yaml-cpp libyaml-cpp-dev)
find_library(LIBCSV csv)
stepscope_need(LIBCSV libcsv-dev)
find_library(LIBJSON_C json-c)
stepscope_need(LIBJSON_C libjson-c-dev)
# The GnuTLS that it needs is already loaded by Debian's and Ubuntu's libcurl.
find_library(LIBMICROHTTPD microhttpd)
stepscope_need(LIBMICROHTTPD libmicrohttpd-dev)
find_path(UTF8CPP_INCLUDE utf8cpp/utf8.h)
stepscope_need(UTF8CPP_INCLUDE libutfcpp-dev)
find_path(PROTOZERO_INCLUDE protozero/pbf_writer.hpp)
stepscope_need(PROTOZERO_INCLUDE libprotozero-dev)
find_path(BOOST_INCLUDE boost/math/distributions/students_t.hpp)
stepscope_need(BOOST_INCLUDE libboost-dev)

# libarchive is linked statically if possible, so that only the formats that we read come with it. The shared library
# would add libxml2 and ICU, 35 MB, to the packages.
find_library(LIBARCHIVE NAMES libarchive.a archive)
stepscope_need(LIBARCHIVE libarchive-dev)
stepscope_find(ZLIB zlib1g-dev)
stepscope_find(BZip2 libbz2-dev)
stepscope_find(LibLZMA liblzma-dev)
stepscope_find_module(zstd libzstd libzstd-dev)
stepscope_find_module(nettle nettle nettle-dev)

if(missing_packages)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "Stepscope needs libraries that this machine lacks. On Debian or Ubuntu, run this and try again:\n"
                      "  sudo apt-get update && sudo apt-get install -y ${missing_packages}\n"
                      "Elsewhere, install their equivalents, or use a wheel or tarball from `make package`.")
endif()

include_directories(SYSTEM ${BOOST_INCLUDE} ${PROTOZERO_INCLUDE} ${UTF8CPP_INCLUDE})
add_library(libarchive UNKNOWN IMPORTED)
set_target_properties(libarchive PROPERTIES IMPORTED_LOCATION ${LIBARCHIVE})
target_link_libraries(libarchive INTERFACE ZLIB::ZLIB BZip2::BZip2 LibLZMA::LibLZMA PkgConfig::zstd PkgConfig::nettle)

# The install rules need the targets, which are defined after this file.
cmake_language(DEFER CALL include ${PROJECT_SOURCE_DIR}/packaging/Install.cmake)
