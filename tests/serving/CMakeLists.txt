stepscope_test(serving DEPS capture io)
