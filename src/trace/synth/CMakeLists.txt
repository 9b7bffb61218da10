stepscope_library(synth core io)
# Fused multiply-add would make a seed's times depend on the processor.
target_compile_options(synth PRIVATE -ffp-contract=off)
