stepscope_test(latency DEPS latency)
