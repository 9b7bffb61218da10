stepscope_library(scrapes io servers vitals)
