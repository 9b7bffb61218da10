stepscope_library(net base CURL::libcurl)
