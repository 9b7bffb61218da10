stepscope_test(diagnosis DEPS logs results servers)
