find_package(OpenSSL REQUIRED)
stepscope_library(page timeline OpenSSL::Crypto)
