stepscope_test(base DEPS render secrets)
