stepscope_test(synth PROGRAM DEPS synth compress)
