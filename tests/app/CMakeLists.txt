stepscope_test(app LABELS threads DEPS api synth)
stepscope_python_tests()
