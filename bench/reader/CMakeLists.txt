stepscope_benchmark(reader kineto synth io)
