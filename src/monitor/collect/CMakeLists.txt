# The part of the injected library that is the same for every vendor.
stepscope_library(collect snapshot Threads::Threads)
# Hidden, so that calls between its functions can be inlined in a shared library.
set_target_properties(collect PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
