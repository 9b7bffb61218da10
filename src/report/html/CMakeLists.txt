stepscope_library(html sections timeline OpenSSL::Crypto)
