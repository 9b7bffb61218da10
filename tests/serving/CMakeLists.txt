stepscope_test(serving DEPS engines net secrets)
