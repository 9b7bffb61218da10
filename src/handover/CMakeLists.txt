stepscope_library(handover base net sensors)
