stepscope_test(analysis PROGRAM DEPS sections synth)
