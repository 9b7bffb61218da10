stepscope_library(accuracy core load net render OpenSSL::Crypto)
