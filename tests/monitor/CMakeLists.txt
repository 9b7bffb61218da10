stepscope_test(monitor DEPS observer top)
stepscope_python_tests()
