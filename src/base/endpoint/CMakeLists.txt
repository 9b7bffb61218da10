stepscope_library(endpoint core ${LIBMICROHTTPD})
