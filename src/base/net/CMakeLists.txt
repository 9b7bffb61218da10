stepscope_library(net core CURL::libcurl)
