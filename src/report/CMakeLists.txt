stepscope_library(report analysis render $<TARGET_NAME_IF_EXISTS:layers> $<TARGET_NAME_IF_EXISTS:roofline>
                  $<TARGET_NAME_IF_EXISTS:ranks> $<TARGET_NAME_IF_EXISTS:diff>)
# Reports are small, and optimising nlohmann's templates takes long.
target_compile_options(report PRIVATE -O0)
