stepscope_library(sections triage servers render diff)
# Reports are small, and optimising nlohmann's templates takes long.
stepscope_optimise_lightly(sections)
