file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(stepscope ${sources})
target_link_libraries(stepscope PRIVATE CLI11::CLI11 api tune sections synth top)
# Parsing flags is not worth the minutes that optimising CLI11 in full takes.
stepscope_optimise_lightly(stepscope)
add_dependencies(stepscope stepscope_inject)
install(TARGETS stepscope)
