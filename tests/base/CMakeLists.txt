stepscope_test(base DEPS endpoint io render secrets)
