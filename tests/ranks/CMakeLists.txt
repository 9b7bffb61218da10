stepscope_test(ranks PROGRAM DEPS diff synth)
