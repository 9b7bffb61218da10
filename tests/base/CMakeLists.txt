stepscope_test(base DEPS io render secrets)
