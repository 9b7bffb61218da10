stepscope_test(logs DEPS logs)
