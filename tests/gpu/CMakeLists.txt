# The parts of the GPU checks that need no GPU.
stepscope_python_tests()
