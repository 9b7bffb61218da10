stepscope_test(sensors LABELS threads DEPS metrics sensors handover)
