stepscope_benchmark(reader import synth compress)
