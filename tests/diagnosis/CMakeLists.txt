stepscope_test(diagnosis DEPS results rules)
