# Linked into the injected library too, so it needs nothing but the standard library.
stepscope_library(snapshot ${CMAKE_DL_LIBS})
target_compile_options(snapshot PRIVATE -ffunction-sections -fdata-sections)
