stepscope_library(runs io formats timeline deployment)
