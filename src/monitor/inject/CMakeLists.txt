# libstepscope_inject.so, which the CUDA driver and ROCm load into an engine.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(stepscope_inject MODULE ${sources})
target_link_libraries(stepscope_inject PRIVATE collect ${CMAKE_DL_LIBS})
set_target_properties(stepscope_inject PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                                                  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# nodelete: the vendor's library keeps our callbacks after the driver has closed us.
target_link_options(stepscope_inject PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete LINKER:-z,now LINKER:--gc-sections)
if(NOT STEPSCOPE_SANITIZE)
  # The engine brings a libstdc++ of its own, of any age. The sanitizers' runtimes need the shared one.
  target_link_options(stepscope_inject PRIVATE -static-libstdc++ -static-libgcc LINKER:--no-undefined)
endif()

# Not CMAKE_INSTALL_LIBDIR, which may be lib64 or lib/<triplet>: the program looks in ../lib/stepscope.
install(TARGETS stepscope_inject LIBRARY DESTINATION lib/stepscope)
