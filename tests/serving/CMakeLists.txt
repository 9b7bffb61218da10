stepscope_test(serving DEPS accuracy capture compress engines load net process secrets)
