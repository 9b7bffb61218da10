stepscope_python_tests()
