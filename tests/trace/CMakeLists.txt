stepscope_test(trace PROGRAM DEPS synth)
