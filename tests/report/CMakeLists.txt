stepscope_test(report PROGRAM DEPS exporter synth)
