stepscope_test(diagnosis DEPS rules)
