stepscope_library(analysis inputs tables explain layers roofline ranks)
