stepscope_test(serving DEPS capture formats)
