stepscope_library(rules console deployment findings vitals)
