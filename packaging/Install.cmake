# What `cmake --install` adds to the program and the injected library.

# An RPATH, unlike a RUNPATH, also serves the libraries' own dependencies and outranks an engine's LD_LIBRARY_PATH.
# Unlike that variable, no child inherits it. The injected library has none and needs none.
set_target_properties(stepscope PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/stepscope/bundled"
                                           BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
target_link_options(stepscope PRIVATE LINKER:--disable-new-dtags)

install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

function(stepscope_install_completion shell folder name)
  set(file ${PROJECT_BINARY_DIR}/completion.${shell})
  install(CODE "execute_process(COMMAND [[$<TARGET_FILE:stepscope>]] completion ${shell} OUTPUT_FILE [[${file}]]
                                COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${file} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder} RENAME ${name})
endfunction()
if(NOT CMAKE_CROSSCOMPILING)
  stepscope_install_completion(bash bash-completion/completions stepscope)
  stepscope_install_completion(zsh zsh/site-functions _stepscope)
  stepscope_install_completion(fish fish/vendor_completions.d stepscope.fish)
endif()

install(DIRECTORY schemas skills DESTINATION ${CMAKE_INSTALL_DATADIR}/stepscope)

# `cmake --install build/release --component bundle` adds the libraries, as the wheel and the tarball do.
install(CODE "execute_process(COMMAND bash [[${PROJECT_SOURCE_DIR}/packaging/bundle]] [[$<TARGET_FILE:stepscope>]]
                                      \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\" [[${CMAKE_CXX_COMPILER}]]
                              COMMAND_ERROR_IS_FATAL ANY)"
        COMPONENT bundle EXCLUDE_FROM_ALL)
