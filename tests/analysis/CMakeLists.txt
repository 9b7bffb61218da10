stepscope_test(analysis PROGRAM DEPS synth compress)
