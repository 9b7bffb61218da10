stepscope_test(export PROGRAM DEPS exporter synth)
