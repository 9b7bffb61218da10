stepscope_library(html timeline OpenSSL::Crypto)
