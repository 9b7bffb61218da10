# The program against the scripted engines in tests/doubles.
stepscope_python_tests()
