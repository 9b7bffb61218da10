stepscope_library(report analysis render diff)
# Reports are small, and optimising nlohmann's templates takes long.
target_compile_options(report PRIVATE -O0)
