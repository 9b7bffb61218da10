stepscope_test(serving DEPS tune formats results)
