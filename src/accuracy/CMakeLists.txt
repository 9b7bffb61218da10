find_package(OpenSSL REQUIRED)
stepscope_library(accuracy base load net render OpenSSL::Crypto)
