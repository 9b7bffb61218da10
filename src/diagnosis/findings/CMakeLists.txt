stepscope_library(findings engines render)
