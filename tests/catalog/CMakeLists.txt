stepscope_test(catalog LABELS threads DEPS catalog fusion)
