stepscope_test(trace PROGRAM DEPS runs synth)
