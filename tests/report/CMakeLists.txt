stepscope_test(report PROGRAM DEPS exporter html synth)
