stepscope_library(sections triage servers server_diff render diff)
# Reports are small, and optimising nlohmann's templates takes long.
stepscope_optimise_lightly(sections)
