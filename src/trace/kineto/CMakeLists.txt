stepscope_library(kineto model io)
target_compile_options(kineto PRIVATE $<$<CONFIG:Release>:-O3>)
