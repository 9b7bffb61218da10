stepscope_benchmark(history history)
