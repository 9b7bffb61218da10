stepscope_test(base DEPS base render)
